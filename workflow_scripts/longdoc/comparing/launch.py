"""Starts Snakemake on longdoc's workflow. Imports nothing heavy, since `--help` loads it."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any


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
    from longdoc.cluster.controller import SUPERVISOR

    environment = os.environ | (variables or {}) | {SUPERVISOR: str(os.getpid())}
    return subprocess.Popen(
        command, env=environment, preexec_fn=_leave_signals_to_parent, **options
    )
