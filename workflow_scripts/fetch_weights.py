"""Fetches a backbone's weights."""

from longdoc.job import run_job
from longdoc.inputs.backbones import fetch_weights

if __name__ == "__main__":
    run_job(fetch_weights)
