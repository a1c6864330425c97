"""Counts a text's words, and estimates its tokens without a tokenizer."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from longdoc.base.text import UNSPACED, composed

_TOKENS_PER_PIECE = 1.06  # bert-base-uncased, on Hyperpartisan
# A piece is a run of letters and digits, or one other character: a punctuation mark, or a
# character of a script that is written without spaces.
_SPACE, _LETTER, _OTHER = range(3)


@cache
def _kinds() -> np.ndarray:
    """Return each code point's kind. A lookup is several times as quick as matching each word."""
    everything = np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    kinds = np.full(len(everything), _OTHER, np.uint8)
    for kind, pattern in ((_SPACE, r"\s+"), (_LETTER, rf"[^\W{UNSPACED}]+")):
        for run in re.finditer(pattern, everything):
            kinds[run.start() : run.end()] = kind
    return kinds


def _count_runs(marked: np.ndarray) -> int:
    return int(np.count_nonzero(marked[1:] > marked[:-1]) + marked[:1].sum())


def _kinds_in(text: str) -> np.ndarray:
    return _kinds().take(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4"))


def tokens_and_words(text: str) -> tuple[int, int]:
    """Return the estimated number of tokens, and the number of words between white space."""
    kinds = _kinds_in(composed(text))
    pieces = _count_runs(kinds == _LETTER) + int(np.count_nonzero(kinds == _OTHER))
    pieces += text.count("\u3000")  # the ideographic space is both white space and in UNSPACED
    return round(_TOKENS_PER_PIECE * pieces), _count_runs(kinds != _SPACE)


def estimated_tokens(text: str) -> int:
    return tokens_and_words(text)[0]


def where_tokens_end(text: str, counts: Sequence[int]) -> list[int]:
    """Return the offset at which each count of tokens ends. The text must be in NFC."""
    kinds = _kinds_in(text)
    is_letter = np.r_[False, kinds == _LETTER]
    starts = np.flatnonzero((is_letter[1:] > is_letter[:-1]) | (kinds == _OTHER))
    pieces = (round(count / _TOKENS_PER_PIECE) for count in counts)
    return [int(starts[piece]) if piece < len(starts) else len(text) for piece in pieces]
