"""Questions to SLURM itself."""

import math
import os
import re
import subprocess
import time

from longdoc.errors import LongdocError

_SECONDS_TO_END = 600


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
    return parse_duration(
        (job and _ask("squeue", "--noheader", "--jobs", job, "--format=%L")) or ""
    )


def cancel_campaign(name: str) -> None:
    """Cancel this user's jobs of that name, and wait until they have ended."""
    mine = "--name", name, "--user", str(os.getuid())
    give_up = time.monotonic() + _SECONDS_TO_END
    while (listed := _ask("squeue", "--noheader", "--format=%i", *mine)) != "":
        if listed is None or time.monotonic() > give_up:
            raise LongdocError(
                f"could not make sure that the last campaign's jobs have ended. Check with "
                f"`squeue --name {name}`, and start again."
            )
        _ask("scancel", *mine)
        time.sleep(2)
