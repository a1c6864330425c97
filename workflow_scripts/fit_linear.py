"""Fits the linear baseline with one seed."""

from longdoc.job import run_job
from longdoc.training.linear import fit_linear

if __name__ == "__main__":
    run_job(fit_linear)
