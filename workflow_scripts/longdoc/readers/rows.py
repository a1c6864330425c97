"""The rows and tables that every reader returns, and what the user is told about them."""

import gzip
import io
import re
import zlib
from collections import defaultdict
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
_ROWS_NAMED = 4
BLANK = "it is a blank line"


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
EMPTY = Skip("it is empty: either not labelled, or has none of the labels")  # `--empty` settles it
Outcome = list[str] | Skip  # a row's labels, or why it is not a document


def examples(names: Iterable[str], most: int = 5) -> str:
    ordered = sorted(names)
    return ", ".join(f"'{n[:60]}'" for n in ordered[:most]) + (", ..." * (len(ordered) > most))


def skipped_lines(skipped: Iterable[tuple[str, str]]) -> list[str]:
    """Describe rows, given as place and reason. Many with one cause are summed up in a line."""
    by_cause = defaultdict(list)
    for place, reason in skipped:
        by_cause[re.sub(r"'[^']*'|\S*[\d/]\S*", "", reason)].append((place, reason))
    lines = []
    for rows in by_cause.values():
        if len(rows) <= _ROWS_NAMED:
            lines += [f"{place}: {reason}" for place, reason in rows]
        else:
            others = "; ".join(place for place, _ in rows[1:_ROWS_NAMED])
            lines.append(f"{len(rows):,} rows, first {': '.join(rows[0])}. Also {others}; and more")
    return lines
