"""Runs a command, and measures it."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

_LOOK_EVERY_SECONDS = 0.25


def _resident_bytes(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            total += process.memory_info().rss
    return total


def seconds_and_peak_bytes(command: list[str], until: Path | None = None) -> tuple[float, int]:
    """The peak includes the processes that it starts. Its output is dropped, unless it fails.

    It is stopped as soon as the file `until` exists.
    """
    peaks, ended = [0], threading.Event()

    def watch(root: psutil.Process) -> None:
        while not ended.wait(_LOOK_EVERY_SECONDS):
            peaks.append(_resident_bytes(root))
            if until and until.exists():
                return root.terminate()

    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        ended.set()
        if status and not (until and until.exists()):
            errors.seek(0)
            sys.exit(errors.read()[-4000:] or f"the command ended with status {status}")
    return time.perf_counter() - started, max(*peaks, usage.ru_maxrss * 1024)
