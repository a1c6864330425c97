"""Tokenises one corpus with one tokenizer."""

from longdoc.job import run_job
from longdoc.inputs.cache import tokenize

if __name__ == "__main__":
    run_job(tokenize)
