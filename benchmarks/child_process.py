"""Runs a command, and measures it."""

import os
import subprocess
import sys
import tempfile
import time


def seconds_and_peak_bytes(command: list[str]) -> tuple[float, int]:
    """Its output is dropped, unless it fails."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read() or f"the command ended with status {status}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024
