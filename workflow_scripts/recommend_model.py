"""Chooses the model to use, and copies it to model/."""

from longdoc.job import run_job
from longdoc.report.recommendation import write_recommendation

if __name__ == "__main__":
    run_job(write_recommendation)
