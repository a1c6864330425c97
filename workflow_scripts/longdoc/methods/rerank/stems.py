"""Texts as counts of hashed word beginnings, which inflected forms share in most languages."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from longdoc.base.hashed_words import BITS, batches, runs, term_counts

STEM_LETTERS = (4, 6, 9)


class Stems(NamedTuple):
    """Counts as (texts, buckets)."""

    single: sparse.csr_array  # of words cut to each of STEM_LETTERS
    pairs: sparse.csr_array

    def part(self, chosen: np.ndarray | slice) -> "Stems":
        return Stems(self.single[chosen], self.pairs[chosen])


def stems_of(texts: Sequence[str]) -> Stems:
    single, pairs = [], []
    for batch in batches(texts):
        hashes, rows = batch.stems(*STEM_LETTERS)
        # A short word is the same at each cut, and counts once.
        cuts = [(hashes[0], rows)]
        cuts += [(b[a != b], rows[a != b]) for a, b in pairwise(hashes)]
        single.append(term_counts(cuts, len(batch.texts)))
        pairs.append(term_counts([runs(hashes[1], rows, 2)], len(batch.texts)))
    none = [sparse.csr_array((0, 1 << BITS), dtype=np.float32)]
    return Stems(*(sparse.vstack(each or none, format="csr") for each in (single, pairs)))


def largest_in_rows(values: sparse.csr_array, count: int) -> sparse.csr_array:
    """Keep the `count` values of largest magnitude in each row."""
    sizes = np.diff(values.indptr)
    if sizes.max(initial=0) <= count:
        return values
    # One sort of integers orders by row, then magnitude, and then column, which breaks ties.
    keys = np.repeat(np.arange(len(sizes), dtype=np.uint64) << 44, sizes)
    keys |= (np.abs(values.data, dtype=np.float32).view(np.uint32) >> 10).astype(np.uint64) << BITS
    keys |= values.indices.astype(np.uint64)
    least = np.sort(keys)[
        np.maximum(values.indptr[1:] - count, values.indptr[:-1]).clip(max=len(keys) - 1)
    ]
    kept = keys >= np.repeat(least, sizes)
    ends = np.r_[0, np.minimum(sizes, count).cumsum()].astype(np.int32)
    return sparse.csr_array((values.data[kept], values.indices[kept], ends), values.shape)
