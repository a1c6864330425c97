"""Interrupts work in this process when its time is up, as Ctrl-C would, but without signals."""

import ctypes
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from longdoc.errors import OutOfTimeError


class _Interrupt(BaseException):
    """Not an Exception, so that the interrupted code cleans up and does not catch it."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises OutOfTimeError. A call into compiled code finishes first."""
    if seconds == math.inf:
        yield
        return
    thread = ctypes.c_ulong(threading.get_ident())
    interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
    timer = threading.Timer(seconds, interrupt, [thread, ctypes.py_object(_Interrupt)])
    timer.daemon = True
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()
    except _Interrupt:
        raise OutOfTimeError from None
