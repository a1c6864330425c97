"""Downloads one raw file."""

from longdoc.job import run_job
from longdoc.corpora.download import download

if __name__ == "__main__":
    run_job(download)
