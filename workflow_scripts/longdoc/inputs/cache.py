"""Tokenises a corpus and ranks its sentences once, and caches the result for all runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.corpora import store
from longdoc.corpora.word_counts import tokens_and_words
from longdoc.files import atomic
from longdoc.host import granted_cores
from longdoc.inputs.sentences import RankedSentences, rank_all
from longdoc.inputs.tokenizing import TextEncoder
from longdoc.inputs.tokens import Tokenized
from longdoc.study.project import Project

_SENTENCE_FIELDS = ("sentence_tokens", "sentence_ends", "ranking")


def save_ragged(path: Path, columns: dict[str, Sequence[np.ndarray]]) -> None:
    arrays = {name: np.concatenate(rows) for name, rows in columns.items()}
    arrays |= {f"{name}_ends": np.cumsum([len(r) for r in rows]) for name, rows in columns.items()}
    with atomic(path) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)


def load_ragged(path: Path, name: str) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return np.split(arrays[name], arrays[f"{name}_ends"][:-1])


def load_tokens(path: Path, split: str, sentences: Path | None = None) -> list[Tokenized]:
    files = dict.fromkeys(("tokens", "breaks"), path)
    files |= dict.fromkeys(_SENTENCE_FIELDS, sentences) if sentences else {}
    columns = [load_ragged(file, f"{split}_{name}") for name, file in files.items()]
    rows: Iterator[dict[str, Any]] = (
        dict(zip(files, row, strict=True)) for row in zip(*columns, strict=True)
    )
    return [Tokenized(**row) for row in rows]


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


def rank_sentences(project: Project, corpus: str) -> None:
    paths = project.paths
    counts = store.read_manifest(paths, corpus)["counts"]
    texts = [text for split in counts for text in store.read_texts(paths, corpus, split)]
    starts, rankings = zip(*rank_all(texts, granted_cores()), strict=True)
    save_ragged(paths.sentences(corpus), {"starts": starts, "ranking": rankings})


def tokenize_sentences(project: Project, corpus: str, backbone: str) -> None:
    paths = project.paths
    encoder = TextEncoder(paths.tokenizer(backbone))
    stored = (load_ragged(paths.sentences(corpus), name) for name in RankedSentences._fields)
    ranked = map(RankedSentences, *stored)
    columns: dict[str, Sequence[np.ndarray]] = {}
    for split in store.read_manifest(paths, corpus)["counts"]:
        texts = store.read_texts(paths, corpus, split)
        rows = encoder.encode_sentences(texts, [next(ranked) for _ in texts])
        columns |= {f"{split}_{name}": [row[name] for row in rows] for name in _SENTENCE_FIELDS}
    save_ragged(paths.sentence_tokens(corpus, backbone), columns)


def _lengths(project: Project, corpus: str, backbone: str, split: str) -> list[tuple[int, int]]:
    """Each document's tokens and words."""
    if project.counts_words(backbone):
        texts = store.read_texts(project.paths, corpus, split)
        return list(map(tokens_and_words, texts))
    with np.load(project.paths.tokens(corpus, backbone)) as cached:
        tokens = np.diff(cached[f"{split}_tokens_ends"], prepend=0).tolist()
        return list(zip(tokens, cached[f"{split}_words"].tolist(), strict=True))


def measure_lengths(project: Project, corpus: str, backbone: str) -> None:
    """One row per document, in the order of `gold.parquet`. Special tokens are not counted."""
    rows = [
        {"split": split, "tokens": tokens, "words": words}
        for split in store.read_manifest(project.paths, corpus)["counts"]
        for tokens, words in _lengths(project, corpus, backbone, split)
    ]
    with atomic(project.paths.lengths(corpus, backbone)) as scratch:
        pq.write_table(pa.Table.from_pylist(rows), scratch, compression="zstd")
