"""Keeps a corpus's gold labels and statistics."""

from longdoc.corpora.describe import describe
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(describe)
