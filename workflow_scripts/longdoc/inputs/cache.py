"""Tokenises a corpus once per tokenizer, for all the runs that share it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.corpora import store
from longdoc.files import atomic
from longdoc.inputs.reading import Tokenized
from longdoc.inputs.tokenizing import TextEncoder
from longdoc.study.project import Project


def save_ragged(path: Path, columns: dict[str, Sequence[np.ndarray]]) -> None:
    arrays = {name: np.concatenate(rows) for name, rows in columns.items()}
    arrays |= {f"{name}_ends": np.cumsum([len(r) for r in rows]) for name, rows in columns.items()}
    with atomic(path) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)


def load_ragged(path: Path, name: str) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return np.split(arrays[name], arrays[f"{name}_ends"][:-1])


def load_tokens(path: Path, split: str) -> list[Tokenized]:
    columns = (load_ragged(path, f"{split}_{name}") for name in ("tokens", "breaks"))
    return [Tokenized(*row) for row in zip(*columns, strict=True)]


def tokenize(project: Project, corpus: str, backbone: str) -> None:
    paths = project.paths
    encoder = TextEncoder(paths.tokenizer(backbone))
    columns: dict[str, Sequence[np.ndarray]] = {}
    for split in store.read_manifest(paths, corpus)["counts"]:
        documents = encoder.encode(store.read_texts(paths, corpus, split))
        columns[f"{split}_tokens"] = [document.tokens for document in documents]
        columns[f"{split}_breaks"] = [document.breaks for document in documents]
        columns[f"{split}_words"] = [np.array([document.words for document in documents])]
    save_ragged(paths.tokens(corpus, backbone), columns)


def measure_lengths(project: Project, corpus: str, backbone: str) -> None:
    """One row per document, in the order of `gold.parquet`. Special tokens are not counted."""
    paths = project.paths
    rows = []
    with np.load(paths.tokens(corpus, backbone)) as cached:
        for split in store.read_manifest(paths, corpus)["counts"]:
            lengths = np.diff(cached[f"{split}_tokens_ends"], prepend=0).tolist()
            pairs = zip(lengths, cached[f"{split}_words"].tolist(), strict=True)
            rows += [{"split": split, "tokens": tokens, "words": words} for tokens, words in pairs]
    with atomic(paths.lengths(corpus, backbone)) as scratch:
        pq.write_table(pa.Table.from_pylist(rows), scratch, compression="zstd")
