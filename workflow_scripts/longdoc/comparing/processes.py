"""Stops processes, and all that they started."""

import signal
import time
from contextlib import suppress
from typing import Any

# Snakemake may have cluster jobs to cancel. A job only has temporary files to delete.
_WORKFLOW_SECONDS, _JOB_SECONDS = 60, 5


def _is_running(process: Any) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _runs(process: Any, module: str) -> bool:
    import psutil

    with suppress(psutil.Error):
        return any(module in argument for argument in process.cmdline()[:5])
    return False


def _wait_for(processes: list[Any], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _send(processes: list[Any], number: int) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _with_descendants(processes: list[Any]) -> list[Any]:
    import psutil

    found = list(processes)
    for process in processes:
        with suppress(psutil.Error):
            found += process.children(recursive=True)
    return list(dict.fromkeys(found))


def stop_processes(children: list[Any]) -> None:
    """They are psutil's processes."""
    # A resource tracker ends with this process, and first deletes the workers' temporary files.
    children = [child for child in children if not _runs(child, "resource_tracker")]
    workflows = [child for child in children if _runs(child, "snakemake")]
    _send(children, signal.SIGSTOP)  # so that they start nothing while the rest are listed
    started = _with_descendants(children)
    _send(started, signal.SIGTERM)
    _send(started, signal.SIGCONT)
    _wait_for(workflows, _WORKFLOW_SECONDS)
    _wait_for(started, _JOB_SECONDS)
    left = _with_descendants(list(filter(_is_running, started)))
    _send(left, signal.SIGKILL)
    _wait_for(left, _JOB_SECONDS)
