"""Stops processes, and all that they started."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


class Supervisor:
    def __init__(self, message: str) -> None:
        import psutil

        self.message, self.process = message, psutil.Process()
        self.earlier_children = set(self.process.children())
        self.is_stopping = False

    def stop(self, number: int, _frame: object) -> None:
        if os.getpid() != self.process.pid:  # a forked worker, which has inherited this handler
            if number == signal.SIGTERM:
                os._exit(128 + number)
            return
        if self.is_stopping:
            return
        self.is_stopping = True
        stop_processes([c for c in self.process.children() if c not in self.earlier_children])
        with suppress(OSError):  # after SIGHUP there may be no terminal
            print(self.message, file=sys.stderr, flush=True)
        sys.exit(128 + number)


@contextmanager
def supervised() -> Iterator[Supervisor]:
    supervisor = Supervisor("Stopped. Finished runs are kept. Run the same command to go on.")
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, supervisor.stop) for number in numbers}
    try:
        yield supervisor
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
