"""Prepared corpora on disk, as a Parquet file for each split and a manifest."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.corpora.documents import Corpus, Document
from longdoc.files import atomic, read_record
from longdoc.study.paths import Paths

FORMAT = 1
_ROWS_PER_PIECE = 1000


def write_split(path: Path, documents: list[Document], groups: list[int]) -> None:
    text = pa.string()
    schema = pa.schema({"id": text, "text": text, "labels": pa.list_(text), "group": pa.int64()})
    with atomic(path) as scratch, pq.ParquetWriter(scratch, schema, use_dictionary=False) as writer:
        # In pieces, so that memory holds no second copy of the texts.
        for start in range(0, len(documents), _ROWS_PER_PIECE):
            rows = slice(start, start + _ROWS_PER_PIECE)
            columns = [*zip(*documents[rows], strict=True), groups[rows]]
            writer.write_table(pa.table(columns, schema=schema))


def read_manifest(paths: Paths, corpus: str) -> dict[str, Any]:
    return read_record(paths.manifest(corpus), FORMAT)


def read_texts(paths: Paths, corpus: str, split: str) -> list[str]:
    return pq.ParquetFile(paths.prepared(corpus, split)).read(["text"])["text"].to_pylist()


def read_corpus(paths: Paths, corpus: str) -> Corpus:
    manifest = read_manifest(paths, corpus)
    splits = {
        split: [
            Document(**row)
            for row in pq.ParquetFile(paths.prepared(corpus, split))
            .read(list(Document._fields))
            .to_pylist()
        ]
        for split in manifest["counts"]
    }
    return Corpus(splits, manifest["labels"])
