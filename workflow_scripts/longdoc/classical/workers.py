"""Worker processes that leave Ctrl-C to their parent, which stops them."""

import signal
from collections.abc import Iterable, Iterator
from multiprocessing import resource_tracker
from typing import Any

from joblib import Parallel


def in_processes(tasks: Iterable[Any], processes: int) -> Iterator[Any]:
    """The results of joblib's `delayed` tasks, in order.

    A terminal signals the whole group, and a worker that is still starting would print a
    traceback. So the workers inherit a mask that blocks the signal.
    """
    if processes > 1:
        resource_tracker.ensure_running()  # starting it later would lift the mask
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return Parallel(processes, return_as="generator", mmap_mode="c")(tasks)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
