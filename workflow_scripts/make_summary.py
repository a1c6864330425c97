"""Writes summary.csv."""

from longdoc.job import run_job
from longdoc.report.summary import write_summary

if __name__ == "__main__":
    run_job(write_summary)
