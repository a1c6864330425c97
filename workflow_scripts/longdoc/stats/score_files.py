"""Scores on disk: a Parquet file with a row for each document, whose size is bounded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.base.files import atomic
from longdoc.base.formats import SCORES_FORMAT
from longdoc.base.limits import BEST_KEPT, KEEP_ALL_UP_TO, Task
from longdoc.errors import LongdocError
from longdoc.stats.metrics import decide


def _table(split: str, scores: np.ndarray, task: Task, ids: Sequence[str] | None) -> pa.Table:
    kept = np.ones(scores.shape, bool)
    if scores.shape[1] > KEEP_ALL_UP_TO:
        kept = decide(scores, task)
        best = np.argpartition(scores, -BEST_KEPT, axis=1)[:, -BEST_KEPT:]
        np.put_along_axis(kept, best, True, axis=1)
    rows, labels = np.divmod(np.flatnonzero(kept), scores.shape[1])
    ends = np.searchsorted(rows, np.arange(len(scores) + 1)).astype(np.int32)
    columns = {
        "split": [split] * len(scores),
        **({} if ids is None else {"id": ids}),
        "label_indices": pa.ListArray.from_arrays(ends, labels.astype(np.int32)),
        "scores": pa.ListArray.from_arrays(ends, scores[rows, labels].astype(np.float32)),
    }
    return pa.table(columns)


def write_score_file(
    path: Path,
    scores: Mapping[str, np.ndarray],
    task: Task,
    ids: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write the scores as Parquet. `scores` and `ids` are keyed by split."""
    table = pa.concat_tables(
        _table(split, part, task, ids[split] if ids else None) for split, part in scores.items()
    )
    with atomic(path) as scratch:
        versioned = table.replace_schema_metadata({"format": str(SCORES_FORMAT)})
        pq.write_table(versioned, scratch, compression="zstd")


def _read_table(path: Path) -> pa.Table:
    try:
        table = pq.ParquetFile(path).read()
    except pa.ArrowInvalid as error:
        raise LongdocError(
            f"{path} is damaged ({error}). Restore it, or delete {path.parent} to train again."
        ) from error
    if (stored := int((table.schema.metadata or {}).get(b"format", 1))) > SCORES_FORMAT:
        raise LongdocError(
            f"{path} has format {stored}, and this longdoc reads up to {SCORES_FORMAT}. "
            "Upgrade longdoc."
        )
    return table


def _matrix(table: pa.Table, labels: int) -> np.ndarray:
    indices, values = (table[name].combine_chunks() for name in ("label_indices", "scores"))
    # By DLPack, since pyarrow's `to_numpy` imports pandas.
    parts = indices.value_parent_indices(), indices.flatten(), values.flatten()
    rows, columns, kept = map(np.from_dlpack, parts)
    scores = np.zeros((len(table), labels), np.float32)
    scores[rows.astype(int), columns.astype(int)] = kept
    return scores


def read_score_file(
    path: Path, labels: int, splits: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """Return documents-by-labels scores for each split, or for `splits`. Unstored scores are 0."""
    table = _read_table(path)
    names = table["split"].to_pylist()
    return {
        split: _matrix(table.slice(names.index(split), names.count(split)), labels)
        for split in dict.fromkeys(names)
        if splits is None or split in splits
    }
