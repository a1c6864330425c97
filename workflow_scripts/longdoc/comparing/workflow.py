"""Has the workflow make files: the transformers' runs, and everything under --profile."""

import math
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from longdoc.cluster.slurm import DEADLINE
from longdoc.comparing.launch import snakemake_command, start_workflow
from longdoc.comparing.out_folder import CONFIG
from longdoc.comparing.processes import stop_processes
from longdoc.comparing.progress import warn
from longdoc.comparing.request import Request, absolute
from longdoc.errors import LongdocError, OutOfTimeError
from longdoc.host import granted_cores
from longdoc.study.paths import Paths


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
