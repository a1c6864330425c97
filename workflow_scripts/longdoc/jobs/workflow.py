"""Starts Snakemake on longdoc's workflow."""

import math
import subprocess
import sys
import time
from pathlib import Path

from longdoc.base import processes
from longdoc.base.deadline import DEADLINE
from longdoc.base.install import require, workflow_root
from longdoc.errors import OutOfTimeError

_SECONDS_TO_CANCEL = 60  # for Snakemake to cancel its cluster jobs


def profile_folder(name: str) -> Path:
    """Return a profile's folder. `slurm` is longdoc's own, unless the current folder has one."""
    return workflow_root() / name if name == "slurm" and not Path(name).is_dir() else Path(name)


def snakemake_command(arguments: list[str]) -> list[str]:
    root = workflow_root()
    arguments = [
        part for a in arguments for part in (a.split("=") if a == "--profile=slurm" else [a])
    ]
    for index in range(1, len(arguments)):
        if arguments[index - 1 : index + 1] == ["--profile", "slurm"]:
            arguments[index] = str(profile_folder("slurm"))
    locations = [
        f"--snakefile={root / 'Snakefile'}",
        f"--workflow-profile={root / 'profiles/default'}",
    ]
    return [sys.executable, "-m", "snakemake", *locations, *arguments]


def run_snakemake(
    arguments: list[str], folder: Path | None = None, deadline: float = math.inf
) -> int:
    """Run Snakemake and return its exit status. Training saves before `deadline`, a Unix time."""
    require("the workflow", "snakemake")
    process = processes.start(snakemake_command(arguments), {DEADLINE: str(deadline)}, cwd=folder)
    try:
        return process.wait(None if deadline == math.inf else max(deadline - time.time(), 0))
    except subprocess.TimeoutExpired:
        raise OutOfTimeError(
            "the time was up before the workflow had finished. Run the same command to go on, or "
            "give more --minutes."
        ) from None
    finally:
        if process.returncode is None:
            processes.stop(process, _SECONDS_TO_CANCEL)
