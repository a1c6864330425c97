"""Fetches a backbone's tokenizer."""

from longdoc.job import run_job
from longdoc.inputs.backbones import fetch_tokenizer

if __name__ == "__main__":
    run_job(fetch_tokenizer)
