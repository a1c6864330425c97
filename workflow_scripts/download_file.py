"""Downloads one raw file."""

from longdoc.corpora.download import download
from longdoc.job import run_job

if __name__ == "__main__":
    run_job(download)
