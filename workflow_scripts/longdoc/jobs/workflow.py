"""Starts Snakemake on longdoc's workflow. Imports nothing heavy, since `--help` loads it."""

import math
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from longdoc.base.deadline import DEADLINE
from longdoc.base.host import granted_cores
from longdoc.base.processes import stop_processes
from longdoc.comparison.console import warn
from longdoc.comparison.out_folder import CONFIG
from longdoc.comparison.request import Request, absolute
from longdoc.errors import LongdocError, OutOfTimeError
from longdoc.study.paths import Paths


def profile_folder(name: str) -> Path:
    """Snakemake looks for a profile in the current folder. A copy of `slurm` there wins."""
    from longdoc.study.project import workflow_root

    return workflow_root() / name if name == "slurm" and not Path(name).is_dir() else Path(name)


def snakemake_command(arguments: list[str]) -> list[str]:
    from longdoc.study.project import workflow_root

    root = workflow_root()
    arguments = [
        part for a in arguments for part in (a.split("=") if a == "--profile=slurm" else [a])
    ]
    for index in range(1, len(arguments)):
        if arguments[index - 1 : index + 1] == ["--profile", "slurm"]:
            arguments[index] = str(profile_folder("slurm"))
    places = [
        f"--snakefile={root / 'Snakefile'}",
        f"--workflow-profile={root / 'profiles/default'}",
    ]
    return [sys.executable, "-m", "snakemake", *places, *arguments]


def _leave_signals_to_parent() -> None:
    """A terminal signals the whole group, and each Python in it would print a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def start_workflow(
    command: list[str], variables: dict[str, str] | None = None, **options: Any
) -> subprocess.Popen[bytes]:
    """It ends with this process. `options` are Popen's."""
    from longdoc.campaign.controller import SUPERVISOR

    environment = os.environ | (variables or {}) | {SUPERVISOR: str(os.getpid())}
    return subprocess.Popen(
        command, env=environment, preexec_fn=_leave_signals_to_parent, **options
    )


def _wait(process: subprocess.Popen[bytes], seconds: float) -> int:
    try:
        return process.wait(None if seconds == math.inf else max(seconds, 0))
    except subprocess.TimeoutExpired:
        raise OutOfTimeError from None
    finally:
        if process.poll() is None:
            stop_processes([psutil.Process(process.pid)])
            process.wait()


def make(request: Request, targets: Sequence[Path], seconds: float = math.inf) -> None:
    """`targets` are relative to --out. Training saves a checkpoint before the seconds are up."""
    place = ["--cores", str(granted_cores())]
    place = ["--profile", absolute(request.profile)] if request.profile else place
    arguments = [*map(str, targets), *place, "--configfile", CONFIG, "--quiet", "all"]
    variables = {DEADLINE: str(time.time() + seconds)} if seconds < math.inf else {}
    log = Paths(request.out).log("workflow")
    log.parent.mkdir(exist_ok=True)
    with log.open("a+b") as file:
        start = file.tell()
        # What it says about a cluster or a budget cannot wait.
        output = None if request.profile or request.needs_whole_workflow else file
        process = start_workflow(
            snakemake_command(arguments), variables, cwd=request.out, stdout=output, stderr=output
        )
        status = _wait(process, seconds)
        file.seek(start)
        said = file.read().decode(errors="replace")
    for warning in dict.fromkeys(re.findall(r"^warning: .*", said, re.MULTILINE)):
        warn(warning)
    if status and "before the job's time limit" in said:
        raise OutOfTimeError
    if status:
        errors = dict.fromkeys(re.findall(r"^error: (.*)", said, re.MULTILINE))
        raise LongdocError(" ".join(errors) or f"the workflow failed. See {log.parent}.")
