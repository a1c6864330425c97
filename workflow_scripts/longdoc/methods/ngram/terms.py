"""Documents as sparse rows of hashed words and character n-grams: whole, or passage by passage."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from longdoc.base.hashed_words import BITS, Batch, BucketIndex, batches, buckets, runs, term_counts
from longdoc.methods.ngram.views import Reading

_STRIDE = 32  # in words. A passage is two strides long.


class TermIndex(BucketIndex):
    """A view's terms: a bucket of hashes for each column, in rising order."""

    def known(self, counts: sparse.csr_array) -> sparse.csr_array:
        kept, columns = self.find(counts.indices)
        starts = np.searchsorted(kept, counts.indptr).astype(np.int32)
        shape = counts.shape[0], len(self)
        return sparse.csr_array((counts.data[kept], columns, starts), shape)

    def passages(self, batch: Batch) -> tuple[sparse.csr_array, np.ndarray]:
        """Return which words and pairs each passage has, and each document's first passage."""
        hashes, rows = batch.words
        words = np.bincount(rows, minlength=len(batch.texts))
        counts = np.maximum(-(-words // _STRIDE), 1)
        firsts = np.cumsum(counts) - counts
        strides = (np.arange(len(rows)) - (np.cumsum(words) - words)[rows]) // _STRIDE
        places = firsts[rows] + strides
        terms, places = map(
            np.concatenate, zip(*(runs(hashes, places, n) for n in (1, 2)), strict=True)
        )
        kept, columns = self.find(buckets(terms))
        places = places[kept]
        is_first = np.zeros(counts.sum(), bool)
        is_first[firsts] = True
        cells = np.r_[places, places - ~is_first[places]], np.tile(columns, 2)
        presence = sparse.csr_array(
            (np.ones(len(cells[0]), bool), cells), (len(is_first), len(self))
        )
        return presence.astype(np.float32), firsts


def _with_plain_spaces(text: str) -> str:
    """Normalise line ends and no-break spaces. Layout is evidence, but its encoding is not."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\xa0", " ").replace("\u202f", " ")


class Documents:
    """Texts whose words are hashed once, for all the views that read them whole."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(map(_with_plain_spaces, texts))
        self.batches = list(batches(self.texts))

    def _counts(self, reading: Reading) -> Iterator[sparse.csr_array]:
        parts = batches(list(map(reading.part_of, self.texts))) if reading.ends else self.batches
        for batch in parts:
            items = batch.words if reading.unit == "words" else batch.characters
            yield term_counts(
                [runs(*items, length) for length in reading.lengths], len(batch.texts)
            )

    def counts(self, reading: Reading, vocabulary: TermIndex) -> sparse.csr_array:
        return sparse.vstack(list(map(vocabulary.known, self._counts(reading))), format="csr")

    def frequent_terms(self, reading: Reading, most: int) -> tuple[TermIndex, sparse.csc_array]:
        """Return the index of the most frequent terms, and their counts in each document."""
        # The counts are stored by column, so that both products with them stay in the cache.
        parts, frequency = list(self._counts(reading)), np.zeros(1 << BITS, np.int32)
        for part in parts:
            np.add.at(frequency, part.indices, np.int32(1))
        # In a handful of documents, even a term that only one has is worth keeping.
        kept = np.flatnonzero(frequency >= min(reading.fewest_documents, 1 + len(self.texts) // 20))
        if len(kept) > most:
            kept = np.sort(kept[np.argsort(-frequency[kept], kind="stable")[:most]])
        vocabulary = TermIndex(kept.astype(np.int32))
        counts = sparse.vstack([vocabulary.known(parts.pop(0)) for _ in range(len(parts))], "csr")
        return vocabulary, counts.tocsc()
