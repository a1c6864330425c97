"""The time that a job has left."""

import math
import os
import re
import subprocess
import time

# Holds the Unix time by which `compare` needs training to have stopped.
DEADLINE = "LONGDOC_DEADLINE"


def command_output(*command: str) -> str | None:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def parse_duration(text: str) -> float:
    """Parse [[days-]hours:]minutes:seconds to seconds. Anything else, as UNLIMITED, is infinite."""
    if not re.fullmatch(r"((\d+-)?\d+:)?\d+:\d+", text.strip()):
        return math.inf
    parts = reversed(re.split("[-:]", text.strip()))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def seconds_left() -> float:
    """Return the job's remaining time. Signals may not reach a trainer, so it watches the clock."""
    job = os.environ.get("SLURM_JOB_ID")
    left = (job and command_output("squeue", "--noheader", "--jobs", job, "--format=%L")) or ""
    return min(parse_duration(left), max(float(os.environ.get(DEADLINE, "inf")) - time.time(), 0))
