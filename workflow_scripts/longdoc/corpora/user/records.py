"""Formats whose rows name their own fields: JSON, JSON Lines, Parquet and Hugging Face datasets."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import ijson
import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.corpora.user.decoding import encoding_of, lines_of
from longdoc.corpora.user.grids import table_of
from longdoc.corpora.user.labels import is_switch
from longdoc.corpora.user.names import SPLIT_NAMES, key
from longdoc.corpora.user.rows import SAMPLE, Row, Table, open_bytes
from longdoc.errors import LongdocError
from longdoc.study.schema import FileOptions

Records = Callable[[], Iterator[tuple[str, Any, str | None]]]  # place, record and split
# Numbers keep their spelling: 250.00 and 250.0 are two codes.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, strict=False
)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested fields get dotted names, except in a mapping of labels to 0 or 1."""
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict) and not all(map(is_switch, value.values())):
            cells |= _flat(value, f"{prefix}{name.strip()}.")
        else:
            cells[prefix + name.strip()] = value
    return cells


def _table(source: object, records: Records, options: FileOptions) -> Table:
    first = next(records(), None)
    if first is None:
        raise LongdocError(f"{source} is empty. Give a file with one record for each document.")
    if isinstance(first[1], list):

        def grid() -> Iterator[tuple[str, list[Any]]]:
            return ((place, row if isinstance(row, list) else [row]) for place, row, _ in records())

        return table_of(source, grid, options)

    def rows() -> Iterator[Row]:
        for place, record, split in records():
            if isinstance(record, dict | str):
                yield Row(
                    place, _flat(record) if isinstance(record, dict) else {"text": record}, split
                )
            else:
                raise LongdocError(f'{place}: expected a record, such as {{"text": "..."}}.')

    return Table(
        list(dict.fromkeys(name for row in islice(rows(), SAMPLE) for name in row.cells)), rows
    )


def _numbered(
    path: Path, found: Callable[[], Iterable[tuple[Any, str | None]]], options: FileOptions
) -> Table:
    return _table(
        path, lambda: ((f"{path}, record {n}", *r) for n, r in enumerate(found(), 1)), options
    )


def _not_json(path: Path, line: int, error: json.JSONDecodeError) -> LongdocError:
    return LongdocError(
        f"{path}, line {line}, column {error.colno}: not valid JSON ({error.msg}). "
        "Correct it there, or export the file again."
    )


def _values(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    """One JSON value from each line."""
    for number, line in enumerate(lines_of(path, encoding), 1):
        if line.strip():
            try:
                yield f"{path}, line {number}", _DECODER.decode(line.strip().removesuffix(","))
            except json.JSONDecodeError as error:
                raise _not_json(path, number, error) from error


def _whole(path: Path, encoding: str) -> Any:
    try:
        return _DECODER.decode("".join(lines_of(path, encoding)).strip() or "[]")
    except json.JSONDecodeError as error:
        raise _not_json(path, error.lineno, error) from error


def _array(path: Path, encoding: str) -> Iterator[Any]:
    """Streams. Whatever ijson does not take, such as NaN or UTF-16, is read whole."""
    done = 0
    try:
        with open_bytes(path) as file:
            for done, item in enumerate(ijson.items(file, "item"), 1):  # noqa: B007
                yield item
    except (ijson.JSONError, UnicodeError):
        yield from _whole(path, encoding)[done:]


def _inside(path: Path, content: dict[str, Any]) -> list[tuple[Any, str | None]]:
    """The records of a JSON object: by split, under one key, by column or by ID."""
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


def read_json(path: Path, options: FileOptions) -> Table:
    """JSON Lines is told by its content, since it is often saved as .json."""
    encoding = encoding_of(path, options.encoding)
    with open_bytes(path) as file:
        opening = file.read(4096).decode(encoding, "ignore").strip()
    if re.match(r"\[\s*[{\[]", opening) or (
        opening.startswith("[") and ".jsonl" not in path.name.lower()
    ):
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
        return _table(path, lambda: ((*value, None) for value in _values(path, encoding)), options)
    content = _whole(path, encoding)
    found = _inside(path, content) if isinstance(content, dict) else []
    return _numbered(path, lambda: found, options)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face stores a class as a number, and its name in the schema."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    names = {}
    for column, feature in stored.get("info", {}).get("features", {}).items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names[column] = feature["names"]
    return names


def _arrow_records(schema: pa.Schema, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return names[value] if value is not None and 0 <= value < len(names) else None

    classes = _class_names(schema)
    for batch in batches:
        for record in batch.to_pylist(maps_as_pydicts="lossy"):
            yield record | {
                column: named(record[column], names) for column, names in classes.items()
            }


def read_parquet(path: Path, options: FileOptions) -> Table:
    def records() -> Iterator[tuple[str, Any, None]]:
        try:
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                found = _arrow_records(file.schema_arrow, file.iter_batches(64, use_threads=False))
                yield from ((f"{path}, row {n}", record, None) for n, record in enumerate(found, 1))
        except (pa.ArrowException, OSError) as error:
            raise LongdocError(
                f"{path} is cut off or damaged ({error}). Export it again."
            ) from error

    return _table(path, records, options)


def read_dataset(name: str, options: FileOptions) -> Table:
    """A folder from `save_to_disk`, or `hf:OWNER/NAME[:CONFIG]` on the Hub."""
    import datasets

    try:
        on_hub = name.startswith("hf:")
        loaded = (
            datasets.load_dataset(*name.split(":")[1:3])
            if on_hub
            else datasets.load_from_disk(name)
        )
    except Exception as error:  # the library's errors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise LongdocError(f"{name}: the dataset does not load: {cause} Check its name.") from error
    parts = dict(loaded) if isinstance(loaded, dict) else {"": loaded}
    # A split of another name, such as "unsupervised", is no part of the task.
    parts = {split: part for split, part in parts.items() if split in SPLIT_NAMES} or parts

    def records() -> Iterator[tuple[str, Any, str | None]]:
        for split, part in parts.items():
            found = _arrow_records(part.features.arrow_schema, part.with_format("arrow").iter(64))
            for number, record in enumerate(found, 1):
                yield (
                    f"{name}, {split} row {number}".replace(",  ", ", "),
                    record,
                    SPLIT_NAMES.get(split),
                )

    return _table(name, records, options)
