"""Finds near-copies: versions, excerpts, and copies with a header or a footer.

A text's signature is a small sample of its own runs of five words, which leaves out what many
texts share. Another text is its near-copy if it has most of that sample. This is MinHash for
containment (Broder, 1997). Libraries for it cannot leave boilerplate out, so a template would join
all its documents.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from longdoc.base.hashed_words import batches, runs, scrambled
from longdoc.base.text import composed

_WORDS, _LONGEST, _SHORTEST = 5, 32, 8  # of a run; runs in a signature
_FEW_TEXTS, _MANY_TEXTS = 10, 300  # that share a run. Since they are fixed, time grows linearly.
_LEAST_OWN_SHARE = 0.1
_CHARACTERS_SAMPLED = 10_000_000
_ALL_HASHES = 2**32 - 1


def _runs_below(texts: Sequence[str], limit: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Return which text has which of the runs that hash to `limit` or less, and their hashes."""
    keys, first = [], 0
    for batch in batches(list(map(composed, texts))):
        hashes, rows = runs(*batch.words, _WORDS)
        hashes = scrambled(hashes)
        kept = hashes <= limit
        keys.append(np.unique((rows[kept].astype(np.int64) + first) << 32 | hashes[kept]))
        first += len(batch.texts)
    every = np.concatenate(keys)
    distinct, columns = np.unique(every.astype(np.uint32), return_inverse=True)
    starts = np.searchsorted(every >> 32, np.arange(len(texts) + 1))
    marks = np.ones(len(columns), np.int8), columns, starts
    return sparse.csr_array(marks, (len(texts), len(distinct))), distinct


def _sampled(texts: Sequence[str]) -> tuple[sparse.csr_array, np.ndarray]:
    lengths = list(map(len, texts))
    one_in = max(min(sum(lengths) / _CHARACTERS_SAMPLED, float(np.median(lengths)) / 600), 1)
    return _runs_below(texts, int(_ALL_HASHES / one_in))


def _signatures(has: sparse.csr_array, hashes: np.ndarray) -> np.ndarray:
    """Return a row for each text that has one: its number, the runs to match, and their hashes."""
    sharing = np.bincount(has.indices, minlength=len(hashes))
    many = min(has.shape[0] // 8, _MANY_TEXTS)
    rows = []
    for number in range(has.shape[0]):
        columns = has.indices[has.indptr[number] : has.indptr[number + 1]]
        own, share = columns[sharing[columns] <= _FEW_TEXTS], 0.5
        common = columns[sharing[columns] <= many]
        if len(own) < _LEAST_OWN_SHARE * len(common):  # one of many versions, not of a template
            own, share = common, 0.8
        if len(own := hashes[own[:_LONGEST]]) >= _SHORTEST:
            rows.append(
                np.r_[number, np.ceil(share * len(own)), own, np.zeros(_LONGEST - len(own))]
            )
    return np.array(rows, np.uint32).reshape(-1, 2 + _LONGEST)


def _matches(signatures: np.ndarray, has: sparse.csr_array, hashes: np.ndarray) -> np.ndarray:
    """Return two rows: the number of a signature's text, and of a text that matches it."""
    wanted = signatures[:, 2:]
    rows, places = np.nonzero(np.isin(wanted, hashes) & (wanted > 0))
    cells = rows, np.searchsorted(hashes, wanted[rows, places])
    marks = sparse.csr_array((np.ones(len(rows), np.int8), cells), (len(wanted), len(hashes)))
    shared = (marks @ has.T).tocoo()
    is_match = shared.data >= signatures[shared.row, 1]
    return np.array([signatures[shared.row[is_match], 0], shared.col[is_match]])


def number_near_copies(texts: Sequence[str]) -> np.ndarray:
    """Return a number for each of these distinct texts, which its near-copies share."""
    count, sample = len(texts), _sampled(texts)
    links = _matches(_signatures(*sample), *sample)
    graph = sparse.coo_array((np.ones(links.shape[1]), links), (count, count))
    numbers = connected_components(graph, directed=False)[1]
    # A chain through much of the corpus comes from a form with few fields, and not from copying.
    is_chain = np.bincount(numbers)[numbers] > max(count // 4, _FEW_TEXTS)
    return np.where(is_chain, count + np.arange(count), numbers)


def signatures_of(texts: Sequence[str]) -> bytes:
    """Return what `are_near_copies` needs to know of these texts. It holds hashes only."""
    return _signatures(*_sampled(list(dict.fromkeys(texts)))).astype("<u4").tobytes()


def are_near_copies(texts: Sequence[str], signatures: bytes) -> np.ndarray:
    """Mark the texts that are near-copies of those that gave the signatures."""
    known = np.frombuffer(signatures, "<u4").reshape(-1, 2 + _LONGEST)
    matched = _matches(known, *_runs_below(texts, int(known.max(initial=0))))[1]
    return np.isin(np.arange(len(texts)), matched)
