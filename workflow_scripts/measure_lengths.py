"""Keeps each document's length."""

from longdoc.inputs.cache import measure_lengths
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(measure_lengths)
