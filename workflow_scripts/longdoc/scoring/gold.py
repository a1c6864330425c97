"""A corpus's gold labels and document lengths, read from `runs/`, which holds no text."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from longdoc.corpora.documents import number_duplicates
from longdoc.corpora.store import FORMAT, read_texts
from longdoc.files import read_record
from longdoc.study.catalog import LONG_TOKENS, Task
from longdoc.study.project import Project


class Gold:
    def __init__(self, project: Project, corpus: str) -> None:
        self.project, self.corpus = project, corpus
        self.description = read_record(project.paths.description(corpus), FORMAT)
        self.task: Task = self.description["task"]
        self.labels: list[str] = self.description["labels"]
        self.counts: dict[str, int] = self.description["counts"]

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in self.counts if split != "train"]

    @property
    def named_splits(self) -> list[str]:
        """Which of the scored splits came with the corpus. All, if that was not recorded."""
        return self.description.get("named_splits", self.scored_splits)

    @cached_property
    def _table(self) -> Any:
        return pq.ParquetFile(self.project.paths.gold(self.corpus)).read()

    def _rows(self, split: str) -> slice:
        sizes = list(self.counts.values())
        start = sum(sizes[: list(self.counts).index(split)])
        return slice(start, start + self.counts[split])

    def ids(self, split: str) -> list[str]:
        return self._table["id"][self._rows(split)].to_pylist()

    @cached_property
    def _groups(self) -> np.ndarray:
        if "group" in self._table.column_names:
            return np.array(self._table["group"].to_pylist())
        # An earlier release recorded none, but the prepared texts still show the duplicates.
        texts = self.texts(list(self.counts))
        return np.arange(len(self._table)) if texts is None else np.array(number_duplicates(texts))

    def texts(self, splits: list[str]) -> list[str] | None:
        """None if `runs/` has travelled without the prepared data."""
        paths, corpus = self.project.paths, self.corpus
        if not all(paths.prepared(corpus, split).exists() for split in splits):
            return None
        return [text for split in splits for text in read_texts(paths, corpus, split)]

    def groups(self, split: str) -> np.ndarray:
        """A number for each document, shared with its duplicates and its group in any split."""
        return self._groups[self._rows(split)]

    def matrix(self, split: str) -> np.ndarray:
        column = {label: index for index, label in enumerate(self.labels)}
        matrix = np.zeros((self.counts[split], len(column)), bool)
        for row, labels in enumerate(self._table["labels"][self._rows(split)].to_pylist()):
            matrix[row, [column[label] for label in labels]] = True
        return matrix

    def lengths(self, split: str, tokenizer: str | None = None, unit: str = "tokens") -> np.ndarray:
        """Without special tokens."""
        path = self.project.paths.lengths(self.corpus, tokenizer or self.project.length_tokenizer)
        return np.array(pq.ParquetFile(path).read([unit])[unit][self._rows(split)].to_pylist())

    def is_long(self, split: str) -> np.ndarray:
        return self.lengths(split) + 2 > LONG_TOKENS
