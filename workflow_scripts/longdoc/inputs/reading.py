"""A tokenised document, and what a method reads of it."""

from dataclasses import dataclass

import numpy as np

# What begins at a token.
LINE, PARAGRAPH = 1, 2


@dataclass(frozen=True)
class Vocabulary:
    cls: int
    sep: int
    mask: int | None
    size: int

    def wrap(self, tokens: np.ndarray, length: int) -> np.ndarray:
        """[CLS], the tokens and [SEP], cut to `length` in all."""
        return np.concatenate([[self.cls], tokens[: length - 2], [self.sep]])


@dataclass(frozen=True)
class Tokenized:
    tokens: np.ndarray  # with no special tokens
    breaks: np.ndarray  # per token: 0, LINE or PARAGRAPH
    words: int = 0  # the tokenizer's pieces before it splits them into tokens

    @classmethod
    def plain(cls, tokens: np.ndarray) -> "Tokenized":
        return cls(tokens, np.zeros(len(tokens), np.uint8))


@dataclass(frozen=True)
class Reading:
    sequences: list[np.ndarray]  # each is encoded on its own
    cut: bool = False  # whether some of the document is left out
    global_positions: np.ndarray | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.sequences))
