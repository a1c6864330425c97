"""Excel workbooks."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError, suggest
from longdoc.readers.grids import table_of
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, check_unpacked, too_long

_BLOCK = 1 << 20
_LONGEST_CELL_BYTES = 4 * MOST_CHARACTERS
_CELL_OR_ROW = re.compile(rb"<(?:\w+:)?(?:c|si|row)[\s>/]")
_UNREAD_PARTS = re.compile(r"xl/(media|pivotCache|drawings|embeddings|model)/|xl/calcChain")
_MOST_PADDING = 100  # columns


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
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


def _sheet_name(path: Path, wanted: str | None) -> str:
    with _open(path) as book:
        names = [sheet.title for sheet in book.worksheets]
        if wanted is not None:
            if wanted not in names:
                raise LongdocError(f"{path} has no sheet '{wanted}'. {suggest(wanted, names)}")
            return wanted
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        widths = {
            s.title: [sum(c is not None for c in r) for r in islice(_rows(s), 20)] for s in visible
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


def read_workbook(path: Path, options: FileOptions) -> InputTable:
    _check_sizes(path)
    name, size = _sheet_name(path, options.sheet), path.stat().st_size

    def grid() -> Iterator[tuple[str, list[Any]]]:
        characters = 0  # a text is stored once, however many cells hold it
        with _open(path) as book:
            for number, row in enumerate(_rows(book[name]), 1):
                characters += sum(len(cell) for cell in row if isinstance(cell, str))
                check_unpacked(path, size, characters)
                yield f"{path}, row {number}", row

    table = table_of(path, grid, options)
    return replace(table, guessed=({} if options.sheet else {"sheet": name}) | table.guessed)
