"""Shows how far a step has come, and sends the jobs' logs to `logs/`."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from longdoc.base.text import printable
from longdoc.study.paths import Paths
from longdoc.study.run_lock import progress_of

log = logging.getLogger("longdoc")
# Away from a terminal, each wait for a line is longer than the one before.
_FIRST_WAIT, _LONGEST_WAIT = 15, 600
_BAR = "{percentage:3.0f}%|{bar:16}| {elapsed} {desc}"


def say(text: str = "") -> None:
    print("\n".join(map(printable, text.split("\n"))), flush=True)


def warn(text: str) -> None:
    tqdm.write(printable(text), file=sys.stderr)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


class _Latest(logging.Handler):
    """Shows warnings, and keeps the last other line."""

    line = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        else:
            self.line = record.getMessage().partition("\n")[0]


@contextmanager
def logged_to(path: Path) -> Iterator[Callable[[], str]]:
    """As a job's log is. Gives a function that returns the last line."""
    path.parent.mkdir(parents=True, exist_ok=True)
    latest, before = _Latest(), (log.level, log.propagate)
    files = [
        logging.FileHandler(file, mode, encoding="utf-8")
        for file, mode in ((path, "w"), (path.with_suffix(".history"), "a"))
    ]
    for file in files:
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.handlers = [*log.handlers, latest, *files]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield lambda: latest.line
    finally:
        for handler in (latest, *files):
            log.removeHandler(handler)
            handler.close()
        log.setLevel(before[0])
        log.propagate = before[1]


def epochs_of(paths: Paths, records: Sequence[Path]) -> str:
    """How far the workflow's runs have come."""
    unfinished = [record for record in records if not record.exists()]
    parts = [f"{len(records) - len(unfinished)} of {len(records)} runs done"] * (len(records) > 1)
    for found in filter(None, (progress_of(paths, record) for record in unfinished)):
        dev = "" if found["best_dev"] is None else f", dev {100 * found['best_dev']:.1f}"
        left = duration(60 * found["minutes_left"])
        parts.append(f"epoch {found['epoch']} of {found['epochs']}{dev}, {left} left")
    return "; ".join(parts[:3]) or "getting the backbone and tokens ready"


def _show_bar(estimate: float, status: Callable[[], str], ended: threading.Event) -> None:
    started = time.monotonic()
    with tqdm(total=1, bar_format=_BAR, leave=False, dynamic_ncols=True, delay=1) as bar:
        while not ended.wait(0.5):
            bar.set_description_str(printable(status()), refresh=False)
            bar.update(min((time.monotonic() - started) / estimate, 0.99) - bar.n)


def _show_lines(estimate: float, status: Callable[[], str], ended: threading.Event) -> None:
    started, wait = time.monotonic(), float(_FIRST_WAIT)
    while not ended.wait(wait):
        so_far = f"{duration(time.monotonic() - started)} of about {duration(estimate)}"
        with suppress(OSError):  # a closed pipe is for the main thread to report
            say(f"        {so_far}. {status()}".rstrip())
        wait = min(1.5 * wait, _LONGEST_WAIT)


@contextmanager
def showing_progress(estimate: float, status: Callable[[], str]) -> Iterator[None]:
    ended, show = threading.Event(), _show_bar if sys.stderr.isatty() else _show_lines
    thread = threading.Thread(target=show, args=(estimate, status, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
