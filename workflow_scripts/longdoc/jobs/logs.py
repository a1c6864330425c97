"""Writes and reads a job's log."""

import logging
import os
import re
from pathlib import Path

log = logging.getLogger("longdoc")
_LOG_LINE = re.compile(r"^\d{4}-\d\d-\d\d \S+ (\w+) (.*)", re.MULTILINE)


def last_error(log: Path) -> str | None:
    """The message that a log ends with, if it ends with an error."""
    lines = _LOG_LINE.findall(log.read_text(errors="replace"))
    return lines[-1][1].removeprefix("error: ") if lines and lines[-1][0] == "ERROR" else None


def start_log(path: Path) -> None:
    logging.raiseExceptions = False  # a full disk gets one message, below
    path.parent.mkdir(parents=True, exist_ok=True)
    # Snakemake deletes the log before each try. The history beside it holds them all.
    for file in (path, path.with_suffix(".history")):
        to_file = logging.FileHandler(file, encoding="utf-8")
        to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(to_file)
    to_screen = logging.StreamHandler()
    to_screen.setLevel(logging.WARNING)
    log.addHandler(to_screen)
    is_first = os.environ.get("RANK", "0") == "0"
    log.setLevel(logging.INFO if is_first else logging.ERROR)
    log.propagate = False
