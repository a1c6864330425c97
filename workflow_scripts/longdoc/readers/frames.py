"""Reads tables in memory: pandas and Polars frames, Hugging Face datasets, dicts and records."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from longdoc.base.files import atomic
from longdoc.errors import LongdocError
from longdoc.readers import names
from longdoc.readers.columns import id_column
from longdoc.readers.grids import table_of_records
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable

Documents: TypeAlias = Any  # a path, or a table from a library that may not be installed
_LONGEST_NAME = 40  # of a column


def _library(data: Any) -> str | None:
    homes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    tables = ("DataFrame", "LazyFrame", "Dataset", "Table")
    return next((home for home, name in homes if name in tables and home in _READERS), None)


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def is_table(data: Any) -> bool:
    """Return whether these are columns or records. A dict whose keys are the texts is neither."""
    if isinstance(data, Mapping):
        if any(names.key(str(name)) in names.TEXT for name in data):
            return True
        return all(len(str(name)) <= _LONGEST_NAME for name in data) and any(
            _library(value) or len(str(cell)) > len(str(name))
            for name, value in data.items()
            for cell in (list(value)[:50] if _is_column(value) and not _library(value) else [value])
            if isinstance(cell, str) or _library(value)
        )
    has_records = isinstance(data, Sequence) and len(data) > 0 and isinstance(data[0], Mapping)
    return has_records or bool(_library(data))


def check_is_table(data: Any, name: str) -> None:
    if not is_table(data):
        raise TypeError(
            f"{name} is {type(data).__name__}: give a path, a pandas data frame, a Polars one, a "
            "Hugging Face dataset or a dict of columns"
        )


def _from_pandas(frame: Any) -> Iterator[dict[str, Any]]:
    from pandas import NA, NaT

    columns = list(map(str, frame.columns))
    has_ids = not id_column(columns) and frame.index.is_unique
    for index, *cells in frame.itertuples(name=None):
        cells = [None if cell is NA or cell is NaT else cell for cell in cells]
        yield dict(zip(columns, cells, strict=True)) | ({"id": str(index)} if has_ids else {})


def _from_dataset(dataset: Any) -> Iterator[dict[str, Any]]:
    from longdoc.readers.arrow_files import arrow_records

    return arrow_records(dataset.features.arrow_schema, dataset.with_format("arrow").iter(64))


_READERS = {
    "pandas": _from_pandas,
    "polars": lambda frame: frame.lazy().collect().iter_rows(named=True),
    "datasets": _from_dataset,
    "pyarrow": lambda table: (row for batch in table.to_batches(64) for row in batch.to_pylist()),
}


def _plain(value: Any) -> Any:
    """Return the value as JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_plain, value))
    if value is None or isinstance(value, str | int | float):
        return None if value != value else value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, date) else str(value)


def records_of(data: Any, name: str) -> Iterator[dict[str, Any]]:
    if library := _library(data):
        yield from map(_plain, _READERS[library](data))
    elif not isinstance(data, Mapping):
        yield from map(_plain, data)
    elif all(map(_library, data.values())):  # splits, as in a DatasetDict
        for split, part in data.items():
            yield from (record | {"split": split} for record in records_of(part, name))
    elif all(map(_is_column, data.values())) and len(set(map(len, data.values()))) == 1:
        for cells in zip(*data.values(), strict=True):
            yield _plain(dict(zip(data, cells, strict=True)))
    elif any(names.key(str(c)) in names.KNOWN and not _is_column(data[c]) for c in data):
        yield _plain(data)
    else:
        raise LongdocError(
            f"{name} is a dict, but not of columns of one length. Give a list of texts, or a dict "
            'such as {"text": [...]}.'
        )


def table_in_memory(data: Any, name: str, options: FileOptions) -> InputTable:
    def records() -> Iterator[tuple[str, Any, None]]:
        return ((f"{name}, row {n}", row, None) for n, row in enumerate(records_of(data, name), 1))

    return table_of_records(name, records, options)


def write_json_lines(data: Any, name: str, path: Path) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records_of(data, name))
