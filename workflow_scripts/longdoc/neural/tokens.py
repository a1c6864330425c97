"""A tokenised document, its segments and global positions, and a method's input from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Marks a token as the first of a line or of a paragraph.
LINE, PARAGRAPH = 1, 2


@dataclass(frozen=True)
class Vocabulary:
    cls: int | None  # a decoder may have neither this nor `sep`
    sep: int | None
    mask: int | None
    size: int
    stops: Sequence[int] = ()  # the tokens . ? and !
    commas: Sequence[int] = ()
    for_empty: int = 0  # the token that stands for an empty text, where there is no special one

    @property
    def specials(self) -> int:
        return (self.cls is not None) + (self.sep is not None)

    def opened(self, tokens: np.ndarray) -> np.ndarray:
        """Return [CLS] and the tokens."""
        if self.cls is None:
            return tokens if len(tokens) else np.array([self.for_empty])
        return np.concatenate([[self.cls], tokens])

    def wrap(self, tokens: np.ndarray, length: int) -> np.ndarray:
        """Return [CLS], the tokens and [SEP], truncated to `length` in total."""
        opened = self.opened(tokens[: length - self.specials])
        return opened if self.sep is None else np.concatenate([opened, [self.sep]])


@dataclass(frozen=True)
class Tokenized:
    tokens: np.ndarray  # with no special tokens
    breaks: np.ndarray  # per token: 0, LINE or PARAGRAPH
    words: int = 0  # counted by the pre-tokenizer, before subword splitting
    # Only for the methods that choose sentences. A sentence may end inside a word, so these
    # tokens are not always those above.
    sentence_tokens: np.ndarray | None = None
    sentence_ends: np.ndarray | None = None
    ranking: np.ndarray | None = None  # the sentences' numbers, best first

    def sentences(self) -> list[np.ndarray]:
        assert self.sentence_tokens is not None and self.sentence_ends is not None
        return np.split(self.sentence_tokens, self.sentence_ends[:-1])

    @classmethod
    def plain(cls, tokens: np.ndarray) -> "Tokenized":
        return cls(tokens, np.zeros(len(tokens), np.uint8))


@dataclass(frozen=True)
class ModelInput:
    """What a neural method reads of one document."""

    sequences: list[np.ndarray]  # each is encoded on its own
    truncated: bool = False  # whether some of the document is left out
    global_positions: np.ndarray | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.sequences))


def even_segments(tokens: np.ndarray, length: int, shared: int) -> list[np.ndarray]:
    """Cut into pieces of `length` tokens, each repeating the last `shared` of the one before."""
    stride = max(length - shared, 1)
    starts = range(0, max(len(tokens) - length, 0) + stride, stride)
    return [tokens[start : start + length] for start in starts]


def paragraphs(document: Tokenized) -> list[np.ndarray]:
    """Split at blank lines or, in a document that has none, at line ends."""
    later = document.breaks[1:]
    starts = later == PARAGRAPH if PARAGRAPH in later else later == LINE
    return np.split(document.tokens, 1 + np.flatnonzero(starts))


def local_attention_mask(queries: Any, keys: Any, is_global: Any, radius: int) -> Any:
    """Return local attention's mask (..., q, k), from positions given as arrays or tensors."""
    return (abs(queries[..., None] - keys[..., None, :]) <= radius) | is_global[..., None, :]


def evenly_spaced(length: int, count: int) -> np.ndarray:
    return np.unique(np.arange(count) * length // count)


def inverse_document_frequency(documents: Sequence[Tokenized], size: int) -> np.ndarray:
    frequency = np.zeros(size)
    for document in documents:
        frequency[np.unique(document.tokens)] += 1
    return np.log((1 + len(documents)) / (1 + frequency))


def by_tfidf(sequence: np.ndarray, idf: np.ndarray, count: int) -> np.ndarray:
    """Return the position of [CLS], and the first position of each token of highest TF-IDF."""
    tokens, first, times = np.unique(sequence[1:-1], return_index=True, return_counts=True)
    best = np.lexsort((first, -times * idf[tokens]))[: count - 1]
    return np.sort(np.append(0, 1 + first[best]))
