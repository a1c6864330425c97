"""Tokenises one corpus with one tokenizer."""

from longdoc.inputs.cache import tokenize
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(tokenize)
