"""Hashes the words and characters of many texts at once, with no loop over words in Python.

Saved models hold these hashes, so any change to them needs a new format.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from longdoc.base.text import UNSPACED

BITS = 23  # of a term's bucket
_MOST_ROWS = 1 << (32 - BITS)  # a row's number and a hash are sorted as one 32-bit key
_BATCH_CHARACTERS = 1 << 18  # fits the processor's cache
_SPACE, _LETTER, _ALONE = range(3)
_TABLE_SIZE = 0x20000  # beyond lie only rare ideographs and private characters
# Lao, Burmese and Khmer put no space between words either.
_UNSPACED = re.compile(rf"[{UNSPACED}\u0e80-\u0eff\u1000-\u109f\u1780-\u17ff\uf900-\ufaff]")
BASE = 0x9E3779B1
Hasher = Callable[[np.ndarray], np.ndarray]


def scrambled(values: np.ndarray) -> np.ndarray:
    """Scramble 32-bit numbers, so that each output bit depends on every input bit."""
    values = (values ^ (values >> 16)) * np.uint32(0x85EBCA6B)
    values = (values ^ (values >> 13)) * np.uint32(0xC2B2AE35)
    return values ^ (values >> 16)


@cache
def _block_of_table(block: int) -> tuple[list[int], list[int]]:
    kinds, lowered = [], []
    for character in map(chr, range(block << 8, (block + 1) << 8)):
        category = unicodedata.category(character)
        if character.isspace() or category == "Cc" or character == "\u200b":
            kinds.append(_SPACE)
        elif _UNSPACED.match(character) or not (category[0] in "LMN" or category == "Cf"):
            kinds.append(_ALONE)
        else:
            kinds.append(_LETTER)
        lowered.append(ord(character.lower()[0]))
    return kinds, lowered


@cache
def _tables(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each code point below `size`, its kind, and the hash of its lower case."""
    kinds, lowered = zip(*map(_block_of_table, range(size >> 8)), strict=True)
    return np.array(kinds, np.uint8).ravel(), scrambled(np.array(lowered, np.uint32).ravel() + 1)


@cache
def _powers(base: int, count: int) -> np.ndarray:
    return np.cumprod(np.full(count, base, np.uint32), dtype=np.uint32)


def runs(hashes: np.ndarray, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the hash and the row of each run of that many items that stays in one row."""
    count = max(len(hashes) - length + 1, 0)
    joined = hashes[:count] + np.uint32(length)
    for offset in range(1, length):
        joined = joined * np.uint32(BASE) + hashes[offset : offset + count]
    is_inside = rows[:count] == rows[length - 1 : length - 1 + count]
    return joined[is_inside], rows[:count][is_inside]


class Batch:
    """A few texts, which are hashed together."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self._words: tuple[np.ndarray, np.ndarray] | None = None

    def _code_points(self) -> tuple[np.ndarray, np.ndarray]:
        joined = "".join(f" {text} " for text in self.texts)
        sizes = [len(text) + 2 for text in self.texts]
        rows = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
        return np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32), rows

    @property
    def characters(self) -> tuple[np.ndarray, np.ndarray]:
        """Each character's hash and row. Case and white space are kept."""
        codes, rows = self._code_points()
        return scrambled(codes), rows

    @property
    def words(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's hash and row, in lower case.

        A punctuation mark is a word, and so is each character of a script without spaces.
        """
        # Not a cached_property, whose lock in Python 3.11 is shared by all batches.
        self._words = self._words or self.find_words()[:2]
        return self._words

    def stems(self, *letters: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Return the hashes of the words cut to each number of letters, and the words' rows."""
        hashed, rows, before, last = self._word_spans()
        return [hashed(np.minimum(last, before + count)) for count in letters], rows

    def find_words(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return each word's hash and row, and its start and end, which hold for the first text."""
        hashed, rows, before, last = self._word_spans()
        return hashed(last), rows, before, last

    def _word_spans(self) -> tuple[Hasher, np.ndarray, np.ndarray, np.ndarray]:
        """Return what hashes each word up to a given end, and the words' rows, starts and ends."""
        points, rows = self._code_points()
        highest = int(points.max())
        kind_of, hash_of = _tables(min(1 << max(highest.bit_length(), 8), _TABLE_SIZE))
        codes = points.astype(np.intp)
        kinds, hashes = kind_of.take(codes, mode="clip"), hash_of.take(codes, mode="clip")
        if highest >= _TABLE_SIZE:
            hashes = np.where(codes < _TABLE_SIZE, hashes, scrambled(points + 1))
        is_letter, is_visible = kinds == _LETTER, kinds != _SPACE
        is_joined = is_letter[1:] & is_letter[:-1]
        before = np.flatnonzero(is_visible[1:] & ~is_joined)
        last = np.flatnonzero(is_visible[:-1] & ~is_joined)
        # A word's polynomial hash is a difference of running sums, shifted back to its start.
        size = 1 << len(codes).bit_length()
        sums = np.cumsum(hashes * _powers(BASE, size)[: len(codes)], dtype=np.uint32)
        shifts = _powers(pow(BASE, -1, 1 << 32), size)[before]
        return (
            lambda ends: scrambled((sums[ends] - sums[before]) * shifts),
            rows[last],
            before,
            last,
        )


def batches(texts: Sequence[str]) -> Iterator[Batch]:
    starts, characters = [0], 0
    for number, text in enumerate(texts):
        characters += len(text)
        if number > starts[-1] and (
            characters > _BATCH_CHARACTERS or number - starts[-1] == _MOST_ROWS
        ):
            starts.append(number)
            characters = len(text)
    return (Batch(texts[a:b]) for a, b in pairwise([*starts, len(texts)]) if a < b)


def buckets(hashes: np.ndarray) -> np.ndarray:
    return (hashes * np.uint32(BASE)) >> (32 - BITS)


def term_counts(parts: Sequence[tuple[np.ndarray, np.ndarray]], row_count: int) -> sparse.csr_array:
    """Count how often each hash is in each row, from pairs of arrays: hashes, and their rows."""
    keys = np.concatenate([(rows << BITS) | buckets(hashes) for hashes, rows in parts])
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    firsts = np.flatnonzero(is_first)
    counts, keys = np.diff(firsts, append=len(keys)).astype(np.float32), keys[firsts]
    starts = np.searchsorted(keys, np.arange(row_count, dtype=np.uint32) << BITS)
    starts = np.append(starts, len(keys))
    columns = (keys & ((1 << BITS) - 1)).astype(np.int32)
    return sparse.csr_array((counts, columns, starts.astype(np.int32)), (row_count, 1 << BITS))


class BucketIndex:
    """Finds buckets in a sorted list, through a bit for each bucket and running counts of those."""

    def __init__(self, kept: np.ndarray) -> None:
        self.buckets = kept
        self._bits = np.zeros(1 << (BITS - 5), np.uint32)
        np.bitwise_or.at(self._bits, kept >> 5, np.uint32(1) << (kept & 31).astype(np.uint32))
        self._up_to = np.cumsum(np.bitwise_count(self._bits), dtype=np.int32)

    def __len__(self) -> int:
        return len(self.buckets)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return type(self), (self.buckets,)

    def find(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the places in `wanted` whose buckets are in the list, and their places there."""
        from_own = self._bits.take(wanted >> 5) >> (wanted & 31).astype(np.uint32)
        found = np.flatnonzero((from_own & 1).astype(bool))
        return found, self._up_to.take(wanted[found] >> 5) - np.bitwise_count(from_own[found])
