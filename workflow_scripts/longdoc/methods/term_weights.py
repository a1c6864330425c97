"""TF-IDF for a saved `linear` model, without scikit-learn, which takes seconds to import."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class SavedTfidf:
    """Stands in for the fitted `TfidfVectorizer(sublinear_tf=True)` that gave `terms` and `idf`."""

    def __init__(
        self, terms: list[str], idf: np.ndarray, words: Callable[[str], list[str]], ngrams: int
    ) -> None:
        if len(terms) != len(idf):
            raise ValueError(f"there are {len(terms)} terms and {len(idf)} weights")
        self.idf_, self._words, self._ngrams = idf, words, ngrams
        self._columns = dict(zip(terms, range(len(terms)), strict=True))

    def get_feature_names_out(self) -> np.ndarray:
        return np.array(list(self._columns), object)

    def _counts(self, text: str) -> Counter[Any]:
        """By column."""
        words = self._words(text.lower())
        counts = Counter(map(self._columns.get, words))
        for length in range(2, self._ngrams + 1):
            runs = zip(*(words[start:] for start in range(length)), strict=False)
            counts.update(map(self._columns.get, map(" ".join, runs)))
        del counts[None]
        return counts

    def transform(self, texts: Sequence[str]) -> Any:
        from scipy import sparse

        columns: list[int] = []
        counts: list[int] = []
        ends = [0]
        for found in map(self._counts, texts):
            columns += found.keys()
            counts += found.values()
            ends.append(len(columns))
        indices, row = np.array(columns, np.int32), np.repeat(np.arange(len(texts)), np.diff(ends))
        values = (1 + np.log(counts)) * self.idf_[indices]
        values /= np.sqrt(np.bincount(row, values**2))[row]
        rows = sparse.csr_matrix((values, indices, ends), (len(texts), len(self.idf_)))
        rows.sort_indices()  # so that sums are taken in the order that they were in training
        return rows
