"""Fetches a backbone's weights."""

from longdoc.inputs.backbones import fetch_weights
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(fetch_weights)
