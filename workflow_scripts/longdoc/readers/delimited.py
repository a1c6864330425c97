"""CSV and TSV, whatever their delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError
from longdoc.readers.decoding import encoding_notes, encoding_of, guessed_encoding, lines_of
from longdoc.readers.grids import table_of
from longdoc.readers.names import KNOWN, key
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import SAMPLE, InputTable, too_long

_NO_DELIMITER = "\x1f"
_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe"}
_QUOTES = {'"': "double", "'": "single", "": "none"}
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\s*$')
_HEAD_LINES, _HEAD_CHARACTERS = 50_000, 4_000_000


class _Dialect(NamedTuple):
    delimiter: str
    quote: str = '"'  # empty if cells are not quoted
    backslash: bool = False  # a quotation mark inside a cell is written \" and not ""


def _double_quotes(line: str, quote: str) -> str:
    """Replace escaped quotes by doubled ones. csv's `escapechar` would drop all backslashes."""
    return re.sub(rf"\\([\\{quote}])", lambda m: m[1] * (2 if m[1] == quote else 1), line)


def _parse(path: Path, source: Iterable[str], dialect: _Dialect) -> Iterator[tuple[str, list[Any]]]:
    def lines() -> Iterator[str]:
        for number, text in enumerate(source, 1):
            if len(text) > MOST_CHARACTERS and text.count(dialect.delimiter) > MOST_CHARACTERS:
                raise too_long(f"{path}, line {number}")
            if number == 1 and _EXCELS_HINT.match(text):
                yield ""
            else:
                yield _double_quotes(text, dialect.quote) if dialect.backslash else text

    csv.field_size_limit(MOST_CHARACTERS)
    reader = csv.reader(
        lines(),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=bool(dialect.quote) and dialect.delimiter != " ",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield f"{path}, line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(f"{path}, line {line}") from error
        raise LongdocError(
            f"{path}, line {line}: a quotation mark opens a cell and is not closed at its end. "
            f"Close it, and write a quotation mark inside a cell twice ({dialect.quote * 2})."
        ) from error


def _head(path: Path, encoding: str) -> list[str]:
    """Return the lines that the dialect is guessed from."""
    head, size = [], 0
    for line in islice(lines_of(path, encoding), _HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    return head


def _count_rows(path: Path, encoding: str, dialect: _Dialect) -> int | None:
    """Return the number of non-empty rows, or None if the file is not valid in this dialect."""
    try:
        return sum(any(cells) for _, cells in _parse(path, lines_of(path, encoding), dialect))
    except LongdocError:
        return None


class _Fit(NamedTuple):
    named: bool  # a row has known column names
    regular: float  # the share of rows with the usual width
    tight: bool  # prose has a space after its commas, and a table mostly has none

    @property
    def rank(self) -> tuple[bool, float]:
        return self.named, max(0, self.regular - (not self.tight) / 100)


def _fit(rows: Iterator[tuple[str, list[str]]]) -> _Fit:
    sample: list[list[str]] = []
    with suppress(LongdocError):
        sample.extend(cells for _, cells in islice(rows, SAMPLE) if any(cells))
    width, count = Counter(map(len, sample[::-1])).most_common(1)[0] if sample else (0, 0)
    named = any(
        len(row) > 1 and max(map(len, row)) < 60 and KNOWN & set(map(key, row))
        for row in sample[:10]
    )
    spaced = any(cell.startswith(" ") for row in sample for cell in row[1:])
    # With a cell for each label, rows differ in width, but end alike.
    is_ragged = not spaced and min(map(len, sample), default=0) > 1
    ends = Counter(row[-1] for row in sample if is_ragged and row[-1])
    count = max(count, sum(n for n in ends.values() if n > 1) - 1)
    return _Fit(named, count / len(sample) if width > 1 else 0, not spaced)


def _stated_delimiter(head: list[str], given: str | None) -> str | None:
    """Return the delimiter from --delimiter or from Excel's `sep=` line, if there is either."""
    if given is None:
        hint = _EXCELS_HINT.match(head[0]) if head else None
        return hint[1] if hint else None
    named = {name: mark for mark, name in _DELIMITERS.items()}
    delimiter = (named | {r"\t": "\t", "none": _NO_DELIMITER}).get(given.lower(), given)
    if len(delimiter) != 1 or delimiter in "\"'\r\n":
        raise LongdocError(
            f"--delimiter: {given!r} cannot separate cells. Give one character, such as ';', or "
            "tab, or none for a file of one column."
        )
    return delimiter


def _delimiter(path: Path, head: list[str], quotes: tuple[str, ...]) -> str:
    fits = {
        delimiter: max(
            _fit(_parse(path, head, _Dialect(delimiter, quote))).rank for quote in quotes
        )
        for delimiter in _DELIMITERS
    }
    best = max(fits, key=fits.__getitem__)
    only_text = key("".join(head[:1]).strip().strip(quotes[0])) in KNOWN and not fits[best][0]
    return _NO_DELIMITER if only_text or not (fits[best][0] or fits[best][1] > 0.5) else best


def _usual_dialect(path: Path, encoding: str, head: list[str], delimiter: str) -> _Dialect:
    """Choose double quotes or no quoting, which is common in TSV files and lists of texts."""
    quoted, bare = _Dialect(delimiter), _Dialect(delimiter, "")
    escaped = quoted._replace(backslash=True)
    has_escapes = any('\\"' in line for line in head)
    if delimiter not in ("\t", _NO_DELIMITER):
        if has_escapes and _count_rows(path, encoding, quoted) is None:
            return escaped if _count_rows(path, encoding, escaped) else quoted
        return quoted
    widths = Counter(
        len(cells) for _, cells in _parse(path, lines_of(path, encoding), bare) if any(cells)
    )
    rows = _count_rows(path, encoding, quoted)
    if rows is None:
        is_escaped = has_escapes and len(widths) > 1 and _count_rows(path, encoding, escaped)
        return escaped if is_escaped else bare
    # If each line is a complete row without quoting, quotation marks are treated as text.
    is_quoted = rows == widths.total() or len(widths) > 1 or delimiter == _NO_DELIMITER
    return quoted if is_quoted else bare


def _single_quoted_cells(text: str, delimiter: str) -> list[str]:
    """Return the cells in single quotes, or [] unless they outnumber those in double quotes."""
    edge = re.escape(delimiter) + r"\r\n"
    cell = "|".join(f"{q}[^{q}]*(?:{q}{q}[^{q}]*)*{q}" for q in "\"'")
    cells = re.findall(rf"[{edge}] ?({cell})(?![^{edge}])", "\n" + text[: 2 * _HEAD_CHARACTERS])
    single = [cell[1:-1] for cell in cells if cell[0] == "'"]
    return single if 2 * len(single) > len(cells) else []


def _single_quoted(
    path: Path, encoding: str, head: list[str], usual: _Dialect, stated: str | None
) -> _Dialect | None:
    """Return a single-quoted dialect only if it fits better: prose has apostrophes and speech."""
    text = "".join(head)
    if "'" not in text:
        return None
    for backslash in (False, True) if "\\'" in text else (False,):
        lines = [_double_quotes(line, "'") for line in head] if backslash else head
        dialect = _Dialect(stated or _delimiter(path, lines, ("'",)), "'", backslash)
        if not (cells := _single_quoted_cells("".join(lines), dialect.delimiter)):
            continue
        rows = _count_rows(path, encoding, dialect)
        if rows is None:
            continue
        fit, usual_fit = (_fit(_parse(path, head, d))[:2] for d in (dialect, usual))
        # The header may be unquoted. Under a header of several names, a row is not one cell.
        in_every_row = len(cells) >= max(2, min(rows - 1, SAMPLE)) and (
            dialect.delimiter != _NO_DELIMITER or not usual_fit[0]
        )
        for_apostrophes = all("''" in cell for cell in cells)
        if fit > usual_fit or in_every_row or for_apostrophes:
            return dialect
    # Under a single-quoted header, a stray apostrophe is a fault to report.
    dialect = dialect._replace(backslash=False)
    names = _single_quoted_cells("".join(head[:1]), dialect.delimiter)
    return dialect if len(names) > 1 and KNOWN & set(map(key, names)) else None


def read_delimited(path: Path, options: FileOptions) -> InputTable:
    encoding = encoding_of(path, options.encoding)
    head = _head(path, encoding)
    stated = _stated_delimiter(head, options.delimiter)
    usual = _usual_dialect(path, encoding, head, stated or _delimiter(path, head, ('"', "")))
    dialect = _single_quoted(path, encoding, head, usual, stated) or usual
    table = table_of(path, lambda: _parse(path, lines_of(path, encoding), dialect), options)
    guessed = guessed_encoding(encoding, options)
    if options.delimiter is None:
        names = _DELIMITERS | {_NO_DELIMITER: "none"}
        guessed["delimiter"] = names.get(dialect.delimiter, dialect.delimiter)
    guessed["quote"] = _QUOTES[dialect.quote] + " with backslashes" * dialect.backslash
    return replace(
        table,
        guessed=guessed | table.guessed,
        notes=encoding_notes(path, encoding, options) + table.notes,
    )
