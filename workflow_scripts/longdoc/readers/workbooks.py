"""Excel and OpenDocument workbooks."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import openpyxl
from openpyxl.utils.escape import unescape

from longdoc.base.limits import MAX_LABELS, MOST_CHARACTERS
from longdoc.errors import LongdocError, suggest
from longdoc.readers.grids import table_of
from longdoc.readers.office_text import open_element_text, opendocument_body
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, UnreadableError, check_unpacked, too_long

_BLOCK = 1 << 20
_LONGEST_CELL_BYTES = 4 * MOST_CHARACTERS
_CELL_OR_ROW = re.compile(rb"<(?:\w+:)?(?:c|si|row)[\s>/]")
_UNREAD_PARTS = re.compile(r"xl/(media|pivotCache|drawings|embeddings|model)/|xl/calcChain")
_MOST_PADDING = 100  # columns


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise LongdocError(f"{path}: {error}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        ValueError,
        SyntaxError,
    ) as error:
        raise LongdocError(
            f"{path} is damaged, locked by a password or not a workbook. Save it again as .xlsx."
        ) from error


def _check_sizes(path: Path) -> None:
    """Refuse a huge workbook or cell, since openpyxl loads a cell whole, however long it is."""
    with _reporting_damage(path), zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if not _UNREAD_PARTS.match(part.filename)]
        check_unpacked(path, path.stat().st_size, sum(part.file_size for part in parts))
        for part in (part for part in parts if part.file_size > _LONGEST_CELL_BYTES):
            with archive.open(part) as file:
                length = 0
                while block := file.read(_BLOCK):
                    length = 0 if _CELL_OR_ROW.search(block) else length + len(block)
                    if length > _LONGEST_CELL_BYTES:
                        raise too_long(f"{path}, a cell in {part.filename}")


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    warnings.filterwarnings("ignore", module="openpyxl")
    with (
        _reporting_damage(path),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        yield book


def _shown(cell: Any) -> Any:
    """Return the value as Excel displays it, since 038.9 and 250.00 are codes."""
    if isinstance(cell.value, str):
        return None if cell.data_type == "e" else unescape(cell.value)
    if cell.data_type == "n" and cell.value is not None:  # noqa: SIM102
        if padded := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format or ""):
            return f"{cell.value:0{len(padded[0])}.{len(padded[1] or '')}f}"
    return cell.value


def _rows(sheet: Any) -> Iterator[list[Any]]:
    width = min(sheet.max_column or 0, _MOST_PADDING)
    sheet.reset_dimensions()  # some programs record the wrong ones
    for row in sheet.iter_rows():
        yield [_shown(cell) for cell in row] + [None] * (width - len(row))


def _sheet_name(
    path: Path, wanted: str | None, names: list[str], visible: Mapping[str, Iterable[list[Any]]]
) -> str:
    if wanted is not None:
        if wanted not in names:
            raise LongdocError(f"{path} has no sheet '{wanted}'. {suggest(wanted, names)}")
        return wanted
    widths = {
        name: [sum(c is not None for c in r) for r in islice(rows, 20)]
        for name, rows in visible.items()
    }
    for least in (2, 1):  # a sheet of notes has one column
        tables = [name for name, counts in widths.items() if sum(n >= least for n in counts) > 2]
        if len(tables) > 1:
            raise LongdocError(
                f"{path} has several sheets: {', '.join(tables)}. Choose with --sheet."
            )
        if tables:
            return tables[0]
    return max(widths, key=lambda name: sum(widths[name]))


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _open_rows(path: Path, sheet: Element) -> Iterator[list[Any]]:
    """Yield an OpenDocument sheet's rows as they are displayed. Like neighbours are stored once."""
    for row in sheet.iterfind(".//{*}table-row"):
        cells: list[Any] = []
        for cell in row:
            text = "\n".join(open_element_text(line).strip("\n") for line in cell.iterfind("{*}p"))
            text = _attribute(cell, "date-value") or text
            repeats = int(_attribute(cell, "number-columns-repeated") or 1)
            cells += [text or None] * min(
                repeats, MAX_LABELS if text else max(MAX_LABELS - len(cells), 0)
            )
        cells = cells[
            : max((n + 1 for n, cell in enumerate(cells) if cell), default=0) + _MOST_PADDING
        ]
        repeats = int(_attribute(row, "number-rows-repeated") or 1)
        check_unpacked(path, path.stat().st_size, repeats * sum(100 + len(c) for c in cells if c))
        yield from [cells] * (repeats if any(cells) else min(repeats, _MOST_PADDING))


def read_workbook(path: Path, options: FileOptions) -> InputTable:
    if path.suffix.lower() == ".ods":
        with _reporting_damage(path):
            sheets = {
                _attribute(s, "name"): s for s in opendocument_body(path).iterfind("*/{*}table")
            }
            name = _sheet_name(
                path,
                options.sheet,
                list(sheets),
                {n: _open_rows(path, s) for n, s in sheets.items()},
            )

        def rows() -> Iterator[list[Any]]:
            return _open_rows(path, sheets[name])
    else:
        _check_sizes(path)
        with _open(path) as book:
            visible = {s.title: _rows(s) for s in book.worksheets if s.sheet_state == "visible"}
            name = _sheet_name(path, options.sheet, [s.title for s in book.worksheets], visible)

        def rows() -> Iterator[list[Any]]:
            with _open(path) as book:
                yield from _rows(book[name])

    def grid() -> Iterator[tuple[str, list[Any]]]:
        characters, size = (
            0,
            path.stat().st_size,
        )  # a text is stored once, however many cells hold it
        for number, row in enumerate(rows(), 1):
            characters += sum(len(cell) for cell in row if isinstance(cell, str))
            check_unpacked(path, size, characters)
            yield f"{path}, row {number}", row

    table = table_of(path, grid, options)
    return replace(table, guessed=({} if options.sheet else {"sheet": name}) | table.guessed)
