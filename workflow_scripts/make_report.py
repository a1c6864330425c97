"""Writes report.html."""

from longdoc.job import run_job
from longdoc.report.page import write_page

if __name__ == "__main__":
    run_job(write_page)
