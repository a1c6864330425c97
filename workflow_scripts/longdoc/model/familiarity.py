"""Tells when a document is unlike all those that a model was trained on, whatever its scores.

A text is familiar as far as its words, pairs and triples are frequent in the training documents.
Its opening and a sample of its whole length are measured apart: in some corpora only the openings
are alike, and in others only the rest.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from longdoc.base.hashed_words import BITS, BucketIndex, batches, runs, term_counts
from longdoc.base.text import composed
from longdoc.stats.folds import sample_of_groups

_OPENING, _PIECES, _PIECE = 3000, 4, 1000  # in characters
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS, _MOST_TERMS = 20, 3000, 100_000
_RAREST_SHARE = 0.004  # of documents like the training ones, that each measure may call unfamiliar


def _parts(text: str) -> tuple[str, str]:
    spare = len(text) - _PIECE
    pieces = (text[n * spare // (_PIECES - 1) :][:_PIECE] for n in range(_PIECES))
    return text[:_OPENING], text if len(text) <= _PIECES * _PIECE else " ".join(pieces)


def _terms(texts: Sequence[str]) -> sparse.csr_array:
    """Return which terms each text's two parts have, in a row for each part."""
    parts = [composed(part) for text in texts for part in _parts(text)]
    counts = (
        term_counts([runs(*b.words, n) for n in (1, 2, 3)], len(b.texts)) for b in batches(parts)
    )
    return sparse.vstack(list(counts), format="csr")


def _means(terms: sparse.csr_array, frequencies: np.ndarray) -> np.ndarray:
    """Return the mean log frequency of each part's terms, as (texts, 2)."""
    logs = sparse.csr_array(
        (np.log(np.maximum(frequencies, 1)), terms.indices, terms.indptr), terms.shape
    )
    return (logs.sum(1) / np.maximum(np.diff(terms.indptr), 1)).reshape(-1, 2)


@dataclass(frozen=True)
class Familiarity:
    terms: str  # in base 64: the hashes of frequent terms, and then how many documents have each
    least: list[float]  # of the opening, and of the whole

    @classmethod
    def of(cls, texts: Sequence[str], groups: np.ndarray) -> Self | None:
        """Learn from one document of each group, so that a copy does not make a text familiar."""
        firsts = np.unique(groups, return_index=True)[1]
        firsts = firsts[sample_of_groups(firsts, _MOST_DOCUMENTS / len(firsts))]
        if len(firsts) < _FEWEST_DOCUMENTS:
            return None
        terms = _terms([texts[first] for first in firsts])
        frequency = np.bincount((terms[::2] + terms[1::2]).indices, minlength=1 << BITS)
        floor = max(np.partition(frequency, -_MOST_TERMS)[-_MOST_TERMS] + 1, 2)
        others = frequency[terms.indices] - 1  # as if each document were new
        means = _means(terms, others * (others >= floor))
        low, usual = np.quantile(means, [_RAREST_SHARE, 0.5], axis=0)
        # Few documents show little of the tail, and very alike ones would leave no room at all.
        least = np.minimum(low - (usual - low) * 20 / len(firsts), 0.9 * usual)
        kept = np.flatnonzero(frequency >= floor)
        return cls(b64encode(np.r_[kept, frequency[kept]].astype("<i4")).decode(), least.tolist())

    @cached_property
    def _frequent(self) -> tuple[BucketIndex, np.ndarray]:
        kept, counts = np.frombuffer(b64decode(self.terms), "<i4").reshape(2, -1)
        return BucketIndex(kept), counts

    def are_unfamiliar(self, texts: Sequence[str]) -> np.ndarray:
        terms, (index, counts) = _terms(texts), self._frequent
        frequencies, (found, places) = np.zeros(terms.nnz, np.float32), index.find(terms.indices)
        frequencies[found] = counts[places]
        return (_means(terms, frequencies) - self.least).min(1) < 0
