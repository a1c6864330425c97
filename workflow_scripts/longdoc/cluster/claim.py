"""Makes sure that a costly job is done by one process at a time, and only once."""

import errno
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from longdoc.cluster import progress
from longdoc.files import atomic, link_or_copy, remove
from longdoc.study.paths import Paths

log = logging.getLogger(__name__)


@contextmanager
def lock_file(path: Path) -> Iterator[BaseFileLock]:
    """A lock for `try_lock`, released at the end of the block.

    It is always flock, which the kernel releases when its holder dies. filelock's fallback, a
    marker file, would outlive a killed job.
    """
    lock = FileLock(path, thread_local=False, fallback_to_soft=False)
    try:
        yield lock
    finally:
        lock.release()


def try_lock(lock: BaseFileLock, wait: bool = False) -> bool:
    """False if another process holds it. A file system without locks gets only a warning."""
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        return False
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        log.warning(
            "warning: %s cannot be locked. Run one campaign at a time here.", lock.lock_file
        )
    return True


def is_claimed(paths: Paths, record: Path) -> bool:
    path = paths.unfinished(record) / "lock"
    if not path.exists():
        return False
    with lock_file(path) as lock:
        return not try_lock(lock)


def _put_back(copy: Path, record: Path) -> None:
    for entry in sorted(copy.iterdir(), key=lambda entry: entry.name == record.name):
        with atomic(record.with_name(entry.name)) as scratch:
            if entry.is_dir():
                shutil.copytree(entry, scratch, copy_function=link_or_copy)
            else:
                link_or_copy(entry, scratch)


@contextmanager
def claim(paths: Paths, record: Path, data_digest: str) -> Iterator[None]:
    """Hold a run's lock. If `record` exists inside the block, the run is already done.

    Snakemake deletes the outputs of a job that it did not see succeed, as after a late cancel or
    a restart. So a finished run keeps links to its files until a controller has seen them.
    """
    folder = paths.unfinished(record)
    folder.mkdir(parents=True, exist_ok=True)
    copy = folder / "finished"
    with lock_file(folder / "lock") as lock:
        if not try_lock(lock):
            log.warning("Another process is working on %s. Waiting for it.", record.parent)
            try_lock(lock, wait=True)
        for leftover in (*folder.glob(".partial-*"), *record.parent.glob(".partial-*")):
            remove(leftover)
        if (
            copy.exists()
            and json.loads((copy / record.name).read_bytes())["data_digest"] == data_digest
        ):
            _put_back(copy, record)
        yield
        with atomic(copy) as scratch:
            shutil.copytree(record.parent, scratch, copy_function=link_or_copy)
        for checkpoint in folder.glob("step-*"):
            checkpoint.unlink()
        remove(folder / progress.FILE_NAME)


def forget_finished(paths: Paths) -> None:
    """Drop the links of the runs whose own files are in place."""
    of_refits = paths.checkpoints.glob("*/*/*/refit/finished")
    for copy in [*of_refits, *paths.checkpoints.glob("*/*/*/finished")]:
        home = paths.root / "runs" / copy.parent.relative_to(paths.checkpoints)
        if all((home / entry.name).exists() for entry in copy.iterdir()):
            # An unfinished refit keeps its checkpoints inside its run's folder.
            remove(copy if (copy.parent / "refit").exists() else copy.parent)
