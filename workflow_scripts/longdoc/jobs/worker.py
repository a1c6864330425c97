"""Runs one job of the workflow: reads its arguments, starts its log and reports its errors."""

import argparse
import errno
import logging
import os
import platform
import signal
import sys
from pathlib import Path
from pkgutil import resolve_name

from longdoc.base.files import explained
from longdoc.base.host import collect_garbage_rarely, prepare_for_torch
from longdoc.errors import LongdocError, OutOfTimeError, first_line
from longdoc.jobs.logs import start_log
from longdoc.jobs.table import JOBS
from longdoc.study.project import Project

log = logging.getLogger("longdoc")


def _unwind_on_sigterm() -> None:
    """So that a stopped job deletes its temporary files. Its forked workers just end."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def run_job() -> None:
    """Call the job's function with the project and the wildcards of the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("job", choices=JOBS, metavar="JOB")
    parser.add_argument("--settings", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("wildcards", nargs="*", metavar="NAME=VALUE")
    arguments = parser.parse_intermixed_args()
    collect_garbage_rarely()
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # so under `longdoc`, and not on SLURM
        _unwind_on_sigterm()
    try:
        start_log(arguments.log)
        log.info("started on %s", platform.node())
        wildcards = dict(pair.split("=", 1) for pair in arguments.wildcards)
        prepare_for_torch()  # in every job, since any plug-in may import torch
        work = resolve_name(JOBS[arguments.job])
        work(Project.from_snapshot(arguments.settings), **wildcards)
    except OutOfTimeError as pause:
        log.warning("%s", pause)
        sys.exit(os.EX_TEMPFAIL)
    except LongdocError as error:
        log.error("error: %s", error)
        sys.exit(1)
    except Exception as error:
        # By the message, since libraries in Rust and C++ raise their own exception types.
        if "No space left" in str(error) or "quota exceeded" in str(error):
            log.error(
                "error: the disk is full (%s). Free some space and start again: "
                "finished work is kept.",
                error,
            )
        elif isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            log.error("error: %s", explained(error))
        else:
            log.exception(
                "error: longdoc failed in a way that it did not expect (%s: %s).",
                type(error).__name__,
                first_line(error),
            )
        sys.exit(1)
