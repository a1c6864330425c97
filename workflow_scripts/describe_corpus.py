"""Keeps a corpus's gold labels and statistics."""

from longdoc.job import run_job
from longdoc.corpora.describe import describe

if __name__ == "__main__":
    run_job(describe)
