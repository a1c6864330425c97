"""Chooses the reader for a file that holds a table, and reads fastText's lines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from longdoc.errors import LongdocError
from longdoc.readers.decoding import encoding_of, lines_of
from longdoc.readers.delimited import read_delimited
from longdoc.readers.document_files import NEVER_TABLES, suffix_of
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, Row, open_bytes

# As in fastText, a label is a word, anywhere in the line. Some files put a comma after each.
_LABEL = re.compile(r"(?i)(?<![^\s,])__label__(\S+?)(?:,(?=__label__)|,?(?:\s+(?:,\s+)?|$))")

_JSON, _WORKBOOKS = (".json", ".jsonl", ".ndjson"), (".xlsx", ".xlsm")
_TABLES = (".csv", ".tsv", ".parquet", *_JSON, *_WORKBOOKS)
_BINARY = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff")
_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx, or a document as .pdf, .docx or .html"


def read_fasttext(path: Path, options: FileOptions) -> InputTable:
    encoding = encoding_of(path, options.encoding)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines_of(path, encoding), 1):
            if line.strip():
                cells = {
                    "text": _LABEL.sub("", line).strip(),
                    "label": _LABEL.findall(line) or None,
                }
                yield Row(f"{path}, line {number}", cells)

    return InputTable(["text", "label"], rows, guessed={"format": "fastText"})


def first_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(512)


def is_binary_file(path: Path) -> bool:
    return first_bytes(path).startswith((b"PAR1", *_BINARY))


def _is_fasttext(path: Path, start: bytes) -> bool:
    # Without its zero bytes, UTF-16 matches too. Under a header, __label__ is just in a name.
    lines = start.replace(b"\0", b"").strip().splitlines()
    if suffix_of(path) in _TABLES:
        return bool(lines and re.match(rb"[\x80-\xff]*__label__[^\s,;]+\s", lines[0]))
    return any(b"__label__" in line for line in lines)


def is_table_file(path: Path) -> bool:
    if not path.is_file() or suffix_of(path) in NEVER_TABLES:
        return False
    with suppress(OSError, LongdocError):
        return suffix_of(path) in _TABLES or _is_fasttext(path, first_bytes(path))
    return False


def read_table_file(path: Path, options: FileOptions) -> InputTable:
    start = first_bytes(path)
    # Each reader is imported only for its own format: predicting a CSV need not load the rest.
    if start.startswith(b"PAR1") or suffix_of(path) == ".parquet":
        from longdoc.readers.arrow_files import read_parquet

        return read_parquet(path, options)
    if suffix_of(path) in _WORKBOOKS:
        from longdoc.readers.workbooks import read_workbook

        return read_workbook(path, options)
    if start.startswith(_BINARY):
        raise LongdocError(f"{path} is not a format that longdoc reads. Save it as {_FORMATS}.")
    if suffix_of(path) in _JSON or re.match(rb'\s*\[?\s*\{\s*"', start):
        from longdoc.readers.json_files import read_json

        return read_json(path, options)
    if _is_fasttext(path, start):
        return read_fasttext(path, options)
    return read_delimited(path, options)
