"""Writes a corpus's gold labels and statistics under `runs/` for the report, with no text."""

import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.corpora import store
from longdoc.files import atomic, write_record
from longdoc.study.project import Project


def describe(project: Project, corpus: str) -> None:
    paths = project.paths
    facts, tables = store.read_manifest(paths, corpus), []
    for split, count in facts["counts"].items():
        file = pq.ParquetFile(paths.prepared(corpus, split))
        # An earlier release recorded no groups.
        table = file.read([n for n in ("id", "labels", "group") if n in file.schema_arrow.names])
        tables.append(table.replace_schema_metadata().add_column(0, "split", [[split] * count]))
    with atomic(paths.gold(corpus)) as scratch:
        pq.write_table(pa.concat_tables(tables), scratch, compression="zstd")
    del facts["origin"]
    write_record(paths.description(corpus), store.FORMAT, facts)
