"""Stops a command and every process that it started, on Ctrl-C, SIGTERM or SIGHUP."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from longdoc.comparing.processes import stop_processes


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
