"""A fitted model of one view, which gives each document a margin for each label."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from longdoc.classical.terms import Documents, Vocabulary
from longdoc.classical.views import View

Matrix: TypeAlias = np.ndarray | sparse.csr_array


def with_values(rows: sparse.sparray, values: np.ndarray) -> sparse.sparray:
    """Shares its indices with `rows`."""
    return type(rows)((values, rows.indices, rows.indptr), rows.shape)


def term_values(counts: sparse.sparray, view: View) -> sparse.sparray:
    is_binary = view.weighting == "ratio"
    return with_values(counts, np.ones_like(counts.data) if is_binary else 1 + np.log(counts.data))


def product(rows: sparse.sparray, weights: Matrix) -> np.ndarray:
    result = rows @ weights
    return result.toarray() if sparse.issparse(result) else result


def best_passages(documents: Documents, vocabulary: Vocabulary, weights: Matrix) -> np.ndarray:
    """For each document and column, the highest sum of weights in any one passage."""
    passages = map(vocabulary.passages, documents.batches)
    return np.vstack([np.maximum.reduceat(product(rows, weights), at) for rows, at in passages])


@dataclass
class ViewModel:
    view: View
    vocabulary: Vocabulary
    weights: Matrix  # (terms, labels)
    bias: np.ndarray
    # A document's length is the root of its squared values, weighted by these, plus `floor`.
    squared_scales: Matrix | None = None  # (terms, labels or 1)
    floor: np.ndarray | None = None

    def margins(self, documents: Documents, counts: sparse.csr_array | None) -> np.ndarray:
        if counts is None:
            return best_passages(documents, self.vocabulary, self.weights) + self.bias
        rows = term_values(counts, self.view)
        lengths = np.sqrt(product(with_values(rows, rows.data**2), self.squared_scales))
        return product(rows, self.weights) / (lengths + self.floor) + self.bias
