"""Explains a few test documents for the report."""

from longdoc.job import run_job
from longdoc.serving.examples import write_examples

if __name__ == "__main__":
    run_job(write_examples)
