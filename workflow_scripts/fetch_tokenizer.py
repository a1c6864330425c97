"""Fetches a backbone's tokenizer."""

from longdoc.inputs.backbones import fetch_tokenizer
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(fetch_tokenizer)
