"""Questions to SLURM itself."""

import math
import os
import re
import subprocess
import time
from typing import NamedTuple

from longdoc.errors import LongdocError

_SECONDS_TO_END = 600
# Holds the Unix time by which `compare` needs training to have stopped.
DEADLINE = "LONGDOC_DEADLINE"


def _ask(*command: str) -> str | None:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def parse_duration(text: str) -> float:
    """Seconds, from [[days-]hours:]minutes:seconds. Anything else, as UNLIMITED, is endless."""
    if not re.fullmatch(r"((\d+-)?\d+:)?\d+:\d+", text.strip()):
        return math.inf
    parts = reversed(re.split("[-:]", text.strip()))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def seconds_left() -> float:
    """Of this job's time limit. Signals may not reach a trainer, so it watches the clock."""
    job = os.environ.get("SLURM_JOB_ID")
    left = (job and _ask("squeue", "--noheader", "--jobs", job, "--format=%L")) or ""
    return min(parse_duration(left), max(float(os.environ.get(DEADLINE, "inf")) - time.time(), 0))


class Listed(NamedTuple):
    id: str
    state: str
    reason: str
    account: str
    partitions: str
    comment: str


def _named(name: str) -> tuple[str, ...]:
    return "--name", name, "--user", str(os.getuid())


def campaign_jobs(name: str) -> list[Listed] | None:
    """This user's jobs of that name, lately ended ones too. None if SLURM does not answer."""
    columns = "--format=%i|%T|%r|%a|%P|%k"
    listed = _ask("squeue", "--noheader", "--all", "--states=all", columns, *_named(name))
    if listed is None:
        return None
    rows = (line.split("|", 5) for line in listed.splitlines())
    return [Listed(*row) for row in rows if len(row) == len(Listed._fields)]


def user_has_jobs() -> bool:
    return bool(_ask("squeue", "--noheader", "--all", "--format=%i", "--user", str(os.getuid())))


def cancel(job: str) -> bool:
    return _ask("scancel", job) is not None


def cancel_named(name: str) -> None:
    _ask("scancel", *_named(name))


def cancel_campaign(name: str) -> None:
    """Cancel this user's jobs of that name, and wait until they have ended."""
    give_up = time.monotonic() + _SECONDS_TO_END
    while (listed := _ask("squeue", "--noheader", "--format=%i", *_named(name))) != "":
        if listed is None or time.monotonic() > give_up:
            raise LongdocError(
                f"could not make sure that the last campaign's jobs have ended. Check with "
                f"`squeue --name {name}`, and start again."
            )
        cancel_named(name)
        time.sleep(2)
