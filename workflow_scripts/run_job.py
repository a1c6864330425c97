"""What every rule runs: `run_job.py JOB --settings FILE --log FILE name=value...`."""

from longdoc.jobs.worker import run_job

if __name__ == "__main__":
    run_job()
