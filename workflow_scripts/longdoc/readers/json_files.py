"""JSON and JSON Lines."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import ijson

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError
from longdoc.readers.decoding import encoding_notes, encoding_of, guessed_encoding, lines_of
from longdoc.readers.grids import table_of_records
from longdoc.readers.names import SPLIT_NAMES, key
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, open_bytes, too_long

# Numbers are kept as text: 250.00 and 250.0 are different codes.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, strict=False
)
_BLOCK = 1 << 20
_MOST_DEPTH = 100
_DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1}


def _check_limits(place: str, blocks: Iterable[str]) -> None:
    """Refuse deep nesting and a huge string before a parser runs out of stack or memory."""
    depth, length, in_string, backslash = 0, 0, False, ""
    for block in blocks:
        plain = (backslash + block).replace("\\\\", "_").replace('\\"', "_")
        backslash = "\\" * plain.endswith("\\")
        pieces = plain.split('"')
        brackets = re.findall(r"[\[\]{}]", "".join(pieces[in_string::2]))
        depths = list(accumulate(map(_DEPTH_CHANGES.__getitem__, brackets), initial=depth))
        if max(depths) > _MOST_DEPTH:
            raise LongdocError(
                f"{place}: lists or objects are nested over {_MOST_DEPTH} deep, which is the "
                'limit. Give one record for each document, such as {"text": "...", "label": "a"}.'
            )
        depth, in_string = depths[-1], in_string ^ (len(pieces) % 2 == 0)
        length = (length if len(pieces) == 1 else 0) + len(pieces[-1]) - 5 * pieces[-1].count("\\u")
        if in_string and length > 2 * MOST_CHARACTERS:  # an emoji is escaped as two characters
            raise too_long(place)


def _check_file(path: Path, encoding: str) -> None:
    with io.TextIOWrapper(open_bytes(path), encoding, "replace") as file:
        _check_limits(str(path), iter(partial(file.read, _BLOCK), ""))


def _numbered(
    path: Path, records: Callable[[], Iterable[tuple[Any, str | None]]], options: FileOptions
) -> InputTable:
    return table_of_records(
        path, lambda: ((f"{path}, record {n}", *r) for n, r in enumerate(records(), 1)), options
    )


def _not_json(path: Path, line: int, error: json.JSONDecodeError) -> LongdocError:
    return LongdocError(
        f"{path}, line {line}, column {error.colno}: not valid JSON ({error.msg}). "
        "Correct it there, or export the file again."
    )


def _values(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    """Yield the place and the JSON value of each line."""
    for number, line in enumerate(lines_of(path, encoding), 1):
        if line.count("[") + line.count("{") > _MOST_DEPTH or len(line) > MOST_CHARACTERS:
            blocks = (line[at : at + _BLOCK] for at in range(0, len(line), _BLOCK))
            _check_limits(f"{path}, line {number}", blocks)
        if line.strip():
            try:
                yield f"{path}, line {number}", _DECODER.decode(line.strip().removesuffix(","))
            except json.JSONDecodeError as error:
                raise _not_json(path, number, error) from error


def _load_all(path: Path, encoding: str) -> Any:
    try:
        return _DECODER.decode("".join(lines_of(path, encoding)).strip() or "[]")
    except json.JSONDecodeError as error:
        raise _not_json(path, error.lineno, error) from error


def _array(path: Path, encoding: str) -> Iterator[Any]:
    """Stream the array's items. If ijson fails, as on NaN or UTF-16, load the whole file."""
    done = 0
    try:
        with open_bytes(path) as file:
            for done, item in enumerate(ijson.items(file, "item", buf_size=_BLOCK), 1):  # noqa: B007
                yield item
    except (ijson.JSONError, UnicodeError):
        yield from _load_all(path, encoding)[done:]


def _object_records(path: Path, content: dict[str, Any]) -> list[tuple[Any, str | None]]:
    """Return the records of a JSON object, laid out by split, under one key, by column or by ID."""
    lists = {name: value for name, value in content.items() if isinstance(value, list)}
    tables = {name: value for name, value in lists.items() if value and isinstance(value[0], dict)}
    if tables and all(key(name) in SPLIT_NAMES for name in tables):
        return [(record, SPLIT_NAMES[key(name)]) for name in tables for record in tables[name]]
    if {"columns", "data"} <= set(lists):
        return [(dict(zip(lists["columns"], row, strict=False)), None) for row in lists["data"]]
    if len(tables) > 1:
        raise LongdocError(f"{path} holds several lists of records: {', '.join(tables)}. Keep one.")
    if tables:
        return [(record, None) for record in next(iter(tables.values()))]
    if len(lists) == len(content) and len(set(map(len, lists.values()))) == 1:
        return [
            (dict(zip(lists, row, strict=True)), None) for row in zip(*lists.values(), strict=True)
        ]
    if content and all(isinstance(value, dict) for value in content.values()):
        inner = list(next(iter(content.values())))
        if all(name.isdecimal() for name in inner):  # pandas' default
            return [({c: content[c].get(row) for c in content}, None) for row in inner]
        return [({"id": name} | record, None) for name, record in content.items()]
    return [(content, None)]


def _table(path: Path, encoding: str, options: FileOptions) -> InputTable:
    """Read JSON or JSON Lines, told apart by content, since JSON Lines is often saved as .json."""
    with open_bytes(path) as file:
        opening = file.read(4096).decode(encoding, "ignore").strip()
    if re.match(r"\[\s*[{\[]", opening) or (
        opening.startswith("[") and ".jsonl" not in path.name.lower()
    ):
        _check_file(path, encoding)
        return _numbered(
            path, lambda: ((record, None) for record in _array(path, encoding)), options
        )
    try:
        by_line = len(list(islice(_values(path, encoding), 2))) == 2
    except LongdocError:
        by_line = (
            opening.partition("\n")[0].rstrip().endswith("}") or path.suffix.lower() == ".jsonl"
        )
    if by_line:
        return table_of_records(
            path, lambda: ((*value, None) for value in _values(path, encoding)), options
        )
    _check_file(path, encoding)
    content = _load_all(path, encoding)
    records = _object_records(path, content) if isinstance(content, dict) else []
    return _numbered(path, lambda: records, options)


def read_json(path: Path, options: FileOptions) -> InputTable:
    encoding = encoding_of(path, options.encoding)
    table = _table(path, encoding, options)
    return replace(
        table,
        guessed=guessed_encoding(encoding, options) | table.guessed,
        notes=encoding_notes(path, encoding, options) + table.notes,
    )
