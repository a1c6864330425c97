"""Linear models on each view, and the mean of their margins."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from longdoc.classical.descent import solve
from longdoc.classical.folds import fold_numbers
from longdoc.classical.hashing import batches, counted, runs

_FOLDS = 4


def _counts(texts: Sequence[str], length: int) -> sparse.csr_array:
    parts = [counted([runs(*b.words, length)], len(b.texts)) for b in batches(texts)]
    return sparse.vstack(parts, format="csr")


class Stack:
    def __init__(self, task: str, effort: str) -> None:
        self.task, self.lengths = task, (1,) if effort == "quick" else (1, 2)
        self.arrays: dict[str, np.ndarray] = {}

    def _rows(self, counts: sparse.csr_array, length: int) -> sparse.csr_array:
        rows = counts[:, self.arrays[f"hashes{length}"]]
        rows.data = (1 + np.log(rows.data)) * self.arrays[f"idf{length}"][rows.indices]
        rows.data /= np.repeat(np.sqrt((rows * rows).sum(1)), np.diff(rows.indptr))
        return rows

    def _fit(self, texts: Sequence[str], gold: np.ndarray, used: np.ndarray) -> np.ndarray:
        labels, total = gold.shape[1], 0
        for length in self.lengths:
            counts = _counts(texts, length)
            hashes, frequency = np.unique(counts.indices, return_counts=True)
            self.arrays[f"hashes{length}"] = hashes[frequency > 1]
            idf = 1 + np.log(len(texts) / frequency[frequency > 1], dtype=np.float32)
            self.arrays[f"idf{length}"] = idf
            rows = self._rows(counts, length)
            coefficients, margins = solve(
                lambda a, rows=rows: rows @ (rows.T @ a) + a.sum(0) / 10,
                np.tile(gold, used.shape[1]),
                np.repeat(used, labels, 1).astype(np.float32),
                12,
            )
            self.arrays[f"weights{length}"] = rows.T @ coefficients[:, -labels:]
            self.arrays[f"bias{length}"] = coefficients[:, -labels:].sum(0) / 10
            total = total + margins.reshape(len(texts), -1, labels)
        return total

    def fit(
        self, texts: Sequence[str], gold: np.ndarray, groups: np.ndarray, cores: int
    ) -> np.ndarray:
        folds = fold_numbers(gold, groups, _FOLDS)
        margins = self._fit(texts, gold, folds[:, None] != np.arange(_FOLDS + 1))
        return self._scores(margins[np.arange(len(texts)), folds])

    def refit(self, texts: Sequence[str], gold: np.ndarray, cores: int) -> None:
        self._fit(texts, gold, np.ones((len(texts), 1), bool))

    def _scores(self, margins: np.ndarray) -> np.ndarray:
        margins = margins * 3 / len(self.lengths)
        if self.task == "multilabel":
            return special.expit(margins + 1)
        return special.softmax(margins, axis=1)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self._scores(
            sum(
                self._rows(_counts(texts, n), n) @ self.arrays[f"weights{n}"]
                + self.arrays[f"bias{n}"]
                for n in self.lengths
            )
        )
