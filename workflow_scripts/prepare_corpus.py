"""Prepares one corpus from its raw files."""

from longdoc.job import run_job
from longdoc.corpora.prepare import prepare

if __name__ == "__main__":
    run_job(prepare)
