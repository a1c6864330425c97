"""Keeps each document's length."""

from longdoc.job import run_job
from longdoc.inputs.cache import measure_lengths

if __name__ == "__main__":
    run_job(measure_lengths)
