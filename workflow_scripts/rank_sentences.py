"""Splits a corpus into sentences and ranks them."""

from longdoc.inputs.cache import rank_sentences
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(rank_sentences)
