"""Tokenises a corpus and ranks its sentences once, and caches the result for all runs."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from longdoc.base.files import atomic
from longdoc.base.host import granted_cores
from longdoc.neural.tokenizer import RankedSentences, TextEncoder, rank_all
from longdoc.neural.tokens import Tokenized
from longdoc.study.corpus import read_manifest, read_texts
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
    os.environ.setdefault("RAYON_NUM_THREADS", str(granted_cores()))
    paths = project.paths
    encoder = TextEncoder(paths.tokenizer(backbone))
    columns: dict[str, Sequence[np.ndarray]] = {}
    for split in read_manifest(paths, corpus)["counts"]:
        documents = encoder.encode(read_texts(paths, corpus, split))
        columns[f"{split}_tokens"] = [document.tokens for document in documents]
        columns[f"{split}_breaks"] = [document.breaks for document in documents]
        columns[f"{split}_words"] = [np.array([document.words for document in documents])]
    save_ragged(paths.tokens(corpus, backbone), columns)


def rank_sentences(project: Project, corpus: str) -> None:
    paths = project.paths
    counts = read_manifest(paths, corpus)["counts"]
    texts = [text for split in counts for text in read_texts(paths, corpus, split)]
    starts, rankings = zip(*rank_all(texts, granted_cores()), strict=True)
    save_ragged(paths.sentences(corpus), {"starts": starts, "ranking": rankings})


def tokenize_sentences(project: Project, corpus: str, backbone: str) -> None:
    paths = project.paths
    encoder = TextEncoder(paths.tokenizer(backbone))
    stored = (load_ragged(paths.sentences(corpus), name) for name in RankedSentences._fields)
    ranked = map(RankedSentences, *stored)
    columns: dict[str, Sequence[np.ndarray]] = {}
    for split in read_manifest(paths, corpus)["counts"]:
        texts = read_texts(paths, corpus, split)
        rows = encoder.encode_sentences(texts, [next(ranked) for _ in texts])
        columns |= {f"{split}_{name}": [row[name] for row in rows] for name in _SENTENCE_FIELDS}
    save_ragged(paths.sentence_tokens(corpus, backbone), columns)
