"""Saves a trainer's state at intervals and before the job's time is up, and restores it."""

import json
import logging
import math
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from longdoc.base.files import atomic, write_record
from longdoc.base.formats import CHECKPOINT_FORMAT, PROGRESS_FILE, PROGRESS_FORMAT
from longdoc.errors import LongdocError

log = logging.getLogger(__name__)
_CHECKPOINTS_KEPT = 2
State = tuple[dict[str, Tensor], dict[str, Any]]


def _checksum(tensors: dict[str, Tensor], facts: str) -> str:
    total = zlib.crc32(facts.encode())
    for name in sorted(tensors):
        raw = tensors[name].reshape(-1).view(torch.uint8).numpy()
        total = zlib.crc32(raw.data, zlib.crc32(name.encode(), total))
    return str(total)


class Checkpoints:
    def __init__(
        self, folder: Path, data_digest: str, every_seconds: float, seconds_left: float = math.inf
    ) -> None:
        self.folder, self.data_digest, self.every_seconds = folder, data_digest, every_seconds
        self._saved_at = self._asked_at = time.monotonic()
        self._deadline = self._saved_at + seconds_left
        # Until a save has been timed, a tenth of the job is set aside, up to five minutes.
        self._reserve = min(seconds_left / 10, 300.0)
        self._longest_gap = 0.0

    def due(self) -> tuple[bool, bool]:
        """Return whether to save now, and whether to stop afterwards. Call it between steps."""
        now = time.monotonic()
        self._longest_gap, self._asked_at = max(self._longest_gap, now - self._asked_at), now
        stop = now + self._longest_gap + self._reserve >= self._deadline
        return stop or now - self._saved_at >= self.every_seconds, stop

    def _files(self) -> list[Path]:
        """Return the checkpoint files, newest first."""
        return sorted(self.folder.glob("step-*.safetensors"), reverse=True)

    def save(self, step: int, state: State | None) -> None:
        """Write a checkpoint. Processes other than the first pass None, and only reset clocks."""
        started = time.monotonic()
        if state:
            tensors = {k: v.detach().to("cpu", copy=True).contiguous() for k, v in state[0].items()}
            facts = json.dumps(
                {"format": CHECKPOINT_FORMAT, "data_digest": self.data_digest, **state[1]}
            )
            with atomic(self.folder / f"step-{step:012d}.safetensors") as scratch:
                save_file(tensors, scratch, {"facts": facts, "crc32": _checksum(tensors, facts)})
            for old in self._files()[_CHECKPOINTS_KEPT:]:
                old.unlink()
        self._saved_at = self._asked_at = time.monotonic()
        self._reserve = max(self._reserve, 2 * (self._saved_at - started))

    def _read(self, path: Path) -> State | None:
        try:
            with safe_open(path, "pt") as file:
                notes = file.metadata()
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if notes["crc32"] != _checksum(tensors, notes["facts"]):
                raise ValueError("its checksum is wrong")
        except FileNotFoundError:  # another process has just found it damaged
            return None
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            log.warning("warning: %s is damaged (%s). Going back to the one before.", path, error)
            return None
        facts = json.loads(notes["facts"])
        if facts["format"] > CHECKPOINT_FORMAT:
            raise LongdocError(f"{path} was written by a later longdoc. Upgrade longdoc.")
        return (tensors, facts) if facts["data_digest"] == self.data_digest else None

    def load(self) -> State | None:
        """Return the newest undamaged state that was trained on this data, or None."""
        for path in self._files():
            if state := self._read(path):
                return state
            path.unlink(missing_ok=True)
        return None


def write_progress(folder: Path, progress: dict[str, Any]) -> None:
    with suppress(OSError):  # not worth stopping a run for
        write_record(folder / PROGRESS_FILE, PROGRESS_FORMAT, progress)
