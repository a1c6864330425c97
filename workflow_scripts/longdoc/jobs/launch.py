"""The command line that runs a job."""

import os
from pathlib import Path

from longdoc.base.host import TORCH_SWITCHES
from longdoc.base.install import workflow_root
from longdoc.jobs.table import DeviceJob, Job

ACCELERATE_CONFIG = Path(__file__).with_name("accelerate.yaml")


def training_command(python: str, processes: int, *, require_gpu: bool) -> list[str]:
    """Return the command that starts a training script, with ACCELERATE_* variables unset."""
    unset = [f"-u{name}" for name in sorted(os.environ) if name.startswith("ACCELERATE_")]
    command = ["env", *unset, "HF_HUB_OFFLINE=1"]
    command += [f"{name}={value}" for name, value in TORCH_SWITCHES.items()]
    command += ["LONGDOC_REQUIRE_GPU=1", python] if require_gpu else [python]
    if processes > 1:
        command += ["-m", "accelerate.commands.launch", "--quiet", f"--num_processes={processes}"]
        command += ["--config_file", str(ACCELERATE_CONFIG)]
    return command


def job_script() -> str:
    return str(workflow_root() / "workflow_scripts" / "run_job.py")


def job_arguments(job: Job, snapshot: Path) -> list[str]:
    wildcards = (f"{name}={value}" for name, value in job.wildcards.items())
    return [job.rule, "--settings", str(snapshot), "--log", str(job.log), *wildcards]


def job_command(
    job: Job, snapshot: Path, python: str, devices: int, require_gpu: bool = False
) -> list[str]:
    """Return the whole command line. A job that trains gets a process for each of `devices`."""
    start = ["env", *(f"{name}={value}" for name, value in job.variables.items()), python]
    if isinstance(job, DeviceJob):
        start = training_command(python, 1 if job.is_one_pass else devices, require_gpu=require_gpu)
    return [*start, job_script(), *job_arguments(job, snapshot)]
