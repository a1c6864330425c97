"""Prepares one corpus from its raw files."""

from longdoc.corpora.prepare import prepare
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(prepare)
