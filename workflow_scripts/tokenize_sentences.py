"""Tokenises a corpus sentence by sentence."""

from longdoc.inputs.cache import tokenize_sentences
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(tokenize_sentences)
