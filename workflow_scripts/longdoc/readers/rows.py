"""The rows and tables that every reader returns, and what the user is told about them."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError

# How many rows are looked at to find the header and the text column.
SAMPLE = 500
# Text shrinks about fourfold when it is compressed. A small file may unpack to any multiple.
_MOST_UNPACKED_BYTES, _MOST_COMPRESSION = 200_000_000, 100
TOO_LONG = f"it has over {MOST_CHARACTERS:,} characters, which is the limit; split it"
_PLACEHOLDERS = {
    *("-1", "-1.0", "-99", "-100", "-999", "?", "-", "na", "n/a", "nan", "none", "null"),
    *("unk", "unknown", "unlabeled", "unlabelled", "hidden"),
}
_ENOUGH_ROWS = 3  # documents, to tell a pattern from chance


class Row(NamedTuple):
    place: str  # such as "notes.csv, line 7"
    cells: dict[str, Any]
    split: str | None = None
    skip: str | None = None  # the reason, if this row is not a document


@dataclass(frozen=True)
class InputTable:
    columns: list[str]
    rows: Callable[[], Iterator[Row]]  # rereads the file at each call
    guessed: dict[str, str] = field(default_factory=dict)  # such as {"encoding": "cp1250"}
    notes: list[str] = field(default_factory=list)  # warnings
    named_files: list[Path] = field(default_factory=list)  # the files that label sheets name


def too_long(place: str) -> LongdocError:
    return LongdocError(
        f"{place}: a document of over {MOST_CHARACTERS:,} characters, which is the limit. Split "
        "it into parts, or look for a quotation mark that is never closed."
    )


def check_unpacked(place: object, packed: int, unpacked: int) -> None:
    """Refuse a small file that would fill the memory. The sizes are in bytes."""
    if unpacked > max(_MOST_UNPACKED_BYTES, _MOST_COMPRESSION * packed):
        raise LongdocError(
            f"{place} unpacks to over {_MOST_UNPACKED_BYTES // 10**6} MB and over "
            f"{_MOST_COMPRESSION} times its size, which is the limit. Look for a huge or repeated "
            f"cell: a document may have {MOST_CHARACTERS:,} characters. If the content is right, "
            "save it as uncompressed CSV or JSON Lines."
        )


class _Unpacked(io.RawIOBase):
    """The content of a gzip file, up to the limit."""

    def __init__(self, path: Path) -> None:
        self._file, self._path, self._size = gzip.GzipFile(path), path, path.stat().st_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._file.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise LongdocError(
                f"{self._path} is truncated or damaged ({error}). Copy it again."
            ) from error
        check_unpacked(self._path, self._size, self._file.tell())
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):  # not so if opening failed
            self._file.close()
        super().close()


def open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".gz":
        return io.BufferedReader(_Unpacked(path), 1 << 16)
    return path.open("rb")


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def distinct_names(names: list[str]) -> list[str]:
    """Add the column's number to each empty or duplicate name."""
    return [n if n and n not in names[:i] else f"{n}#{i + 1}" for i, n in enumerate(names)]


class UnreadableError(Exception):
    """A reason to skip a file. The message completes "FILE was skipped: ..." with cause and fix."""


@dataclass
class Remarks:
    guessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Skip(NamedTuple):
    reason: str


NO_LABEL = Skip("it has no label")
Outcome = list[str] | Skip  # a row's labels, or why it is not a document


def examples(names: Iterable[str], most: int = 5) -> str:
    ordered = sorted(names)
    return ", ".join(f"'{n[:60]}'" for n in ordered[:most]) + (", ..." * (len(ordered) > most))


def check_held_out(
    source: str, outcomes: list[Outcome], splits: list[str | None], remarks: Remarks
) -> list[Outcome]:
    """Skip dev and test rows whose label is hidden. Keep and note a class that training lacks."""
    labelled: dict[str, dict[int, list[str]]] = {"train": {}, "dev": {}, "test": {}}
    for index, (labels, split) in enumerate(zip(outcomes, splits, strict=True)):
        if not isinstance(labels, Skip):
            labelled[split or "train"][index] = labels
    known = {label for labels in labelled.pop("train").values() for label in labels}
    checked = list(outcomes)
    for split, rows in labelled.items() if known else ():
        used = {label for labels in rows.values() for label in labels}
        hidden = {label for label in used - known if label.casefold() in _PLACEHOLDERS}
        if len(used) == 1 and len(rows) >= _ENOUGH_ROWS:
            hidden = used - known
        dropped = [i for i, labels in rows.items() if not used or (labels and hidden >= {*labels})]
        shown = examples(hidden) or "nothing"
        for index in dropped:
            checked[index] = Skip(f"its {split} label is hidden: it holds {shown}")
            del rows[index]
        if dropped:
            remarks.notes.append(
                f"{len(dropped):,} {split} document(s) were skipped: they have {shown} as their "
                "label, which no training document has, so their true labels look hidden."
            )
        if not rows and split in splits:
            remarks.notes.append(
                f"No {split} document has a label, so a {split} set is taken from the training set."
            )
        used = {label for labels in rows.values() for label in labels}
        if len(rows) >= _ENOUGH_ROWS and used and not used & known:
            raise LongdocError(
                f"{source}: the {split} set has the labels {examples(used)}, and the training set "
                f"has {examples(known)}. Write the labels the same way in both."
            )
        if unseen := used - known:
            count = sum(bool(unseen.intersection(labels)) for labels in rows.values())
            remarks.notes.append(
                f"{count:,} {split} document(s) have a label that no training document has: "
                f"{examples(unseen)}. No model can learn it, so it counts as an error."
            )
        elif len(used) == 1 and len(rows) >= _ENOUGH_ROWS:
            remarks.notes.append(
                f"The only label in the {split} set is {examples(used)}. If that stands for a "
                f"hidden label, leave the {split} set out."
            )
    return checked
