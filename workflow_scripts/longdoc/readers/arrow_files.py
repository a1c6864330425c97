"""Parquet and Feather files, and Hugging Face datasets."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.base.install import require
from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError, first_line
from longdoc.readers.grids import table_of_records
from longdoc.readers.names import SPLIT_NAMES
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, check_unpacked, too_long

_LONGEST_CELL_BYTES = 4 * MOST_CHARACTERS
# Snappy, the usual codec, shrinks text about twofold, and a repeated letter only twentyfold.
_MOST_CHUNK_BYTES, _MOST_CHUNK_COMPRESSION = 400_000_000, 10


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return each column's class names. Hugging Face stores numbers, with names in the schema."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    names = {}
    for column, feature in stored.get("info", {}).get("features", {}).items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names[column] = feature["names"]
    return names


def arrow_records(schema: pa.Schema, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    def named(value: Any, names: list[str], is_vector: bool) -> Any:
        if isinstance(value, list) and is_vector:
            return [name for name, is_on in zip(names, value, strict=False) if is_on == 1]
        if isinstance(value, list):
            return [named(item, names, False) for item in value]
        return names[value] if value is not None and 0 <= value < len(names) else None

    classes, vectors = _class_names(schema), None
    for batch in batches:
        records = batch.to_pylist(maps_as_pydicts="lossy")
        if vectors is None:  # people also store a 0 or 1 for each class under this type
            vectors = {
                column
                for column, names in classes.items()
                if all(
                    isinstance(v := r[column], list) and len(v) == len(names) and set(v) <= {0, 1}
                    for r in records
                    if r[column]
                )
            }
        for record in records:
            yield record | {
                c: named(record[c], names, c in vectors) for c, names in classes.items()
            }


def _checked_batches(path: Path, file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    """Yield the batches. Refuse a huge cell before reading it, if the footer's sizes show it."""
    size, batch_size = path.stat().st_size, 64
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            place = f"{path}, column '{chunk.path_in_schema}'"
            unpacked = chunk.total_uncompressed_size
            check_unpacked(place, size, unpacked)
            if unpacked > _LONGEST_CELL_BYTES * max(group.num_rows, 1):
                raise too_long(place)
            if unpacked > _MOST_CHUNK_COMPRESSION * chunk.total_compressed_size:
                if unpacked > _MOST_CHUNK_BYTES:
                    raise LongdocError(
                        f"{place}: a row group unpacks to over {_MOST_CHUNK_BYTES // 10**6} MB and "
                        f"over {_MOST_CHUNK_COMPRESSION} times its size, which is the limit. Look "
                        "for a huge cell, or save the file with smaller row groups."
                    )
                if unpacked > MOST_CHARACTERS // 2:
                    batch_size = 1  # every row may repeat one long text
    unpacked = 0
    for batch in file.iter_batches(batch_size, use_threads=False):
        unpacked += batch.nbytes
        check_unpacked(path, size, unpacked)
        yield batch


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise LongdocError(
            f"{path} does not fit in memory. Look for a huge cell: the limit for a document "
            f"is {MOST_CHARACTERS:,} characters."
        ) from error
    except (pa.ArrowException, OSError) as error:
        raise LongdocError(f"{path} is truncated or damaged ({error}). Export it again.") from error


def read_parquet(path: Path, options: FileOptions) -> InputTable:
    def records() -> Iterator[tuple[str, Any, None]]:
        with (
            _reporting_damage(path),
            pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            rows = arrow_records(file.schema_arrow, _checked_batches(path, file))
            yield from ((f"{path}, row {n}", record, None) for n, record in enumerate(rows, 1))

    return table_of_records(path, records, options)


def read_feather(path: Path, options: FileOptions) -> InputTable:
    def batches(reader: pa.RecordBatchFileReader) -> Iterator[pa.RecordBatch]:
        unpacked = 0
        for batch in map(reader.get_batch, range(reader.num_record_batches)):
            check_unpacked(path, path.stat().st_size, unpacked := unpacked + batch.nbytes)
            yield from (batch.slice(start, 64) for start in range(0, len(batch), 64))

    def records() -> Iterator[tuple[str, Any, None]]:
        with _reporting_damage(path), pa.ipc.open_file(path) as reader:
            rows = arrow_records(reader.schema, batches(reader))
            yield from ((f"{path}, row {n}", record, None) for n, record in enumerate(rows, 1))

    return table_of_records(path, records, options)


def read_dataset(name: str, options: FileOptions) -> InputTable:
    """Read a folder from `save_to_disk`, or `hf:OWNER/NAME[:CONFIG]` on the Hub."""
    require(f"reading {name}", "datasets")
    import datasets

    try:
        on_hub = name.startswith("hf:")
        loaded = (
            datasets.load_dataset(*name.split(":")[1:3])
            if on_hub
            else datasets.load_from_disk(name)
        )
    except Exception as error:  # the library's errors share no base class
        raise LongdocError(
            f"{name}: the dataset does not load: {first_line(error)} Check its name."
        ) from error
    parts = dict(loaded) if isinstance(loaded, dict) else {"": loaded}
    # A split of another name, such as "unsupervised", is ignored.
    parts = {split: part for split, part in parts.items() if split in SPLIT_NAMES} or parts

    def records() -> Iterator[tuple[str, Any, str | None]]:
        for split, part in parts.items():
            rows = arrow_records(part.features.arrow_schema, part.with_format("arrow").iter(64))
            for number, record in enumerate(rows, 1):
                yield (
                    f"{name}, {split} row {number}".replace(",  ", ", "),
                    record,
                    SPLIT_NAMES.get(split),
                )

    return table_of_records(name, records, options)
