"""Turns text into tokens."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from longdoc.base.text import composed
from longdoc.neural.sentences import RankedSentences
from longdoc.neural.tokens import LINE, PARAGRAPH, Tokenized, Vocabulary

_CHARACTERS_AT_ONCE = 1_000_000


def _lines(text: str) -> Iterator[tuple[str, int]]:
    """Yield each line that has words, with its white space collapsed, and LINE or PARAGRAPH."""
    begins = PARAGRAPH
    for line in text.splitlines():
        if words := line.split():
            yield " ".join(words), begins
        begins = LINE if words else PARAGRAPH


def joined_ids(pieces: list[Encoding]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(piece.ids for piece in pieces), np.int32)


class TextEncoder:
    def __init__(self, tokenizer: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(tokenizer))
        # "[SEP]" or "<pad>" in a document is text like any other.
        self.tokenizer.encode_special_tokens = True
        described = tokenizer.with_name("vocabulary.json").read_text()
        self.vocabulary = Vocabulary(**json.loads(described))

    def encode_pieces(self, documents: Sequence[list[str]]) -> Iterator[list[Encoding]]:
        """Yield, per document, each piece's tokens, as if the pieces were joined by spaces."""
        start = 0
        while start < len(documents):
            end, characters = start, 0
            while end < len(documents) and characters < _CHARACTERS_AT_ONCE:
                characters += sum(map(len, documents[end]))
                end += 1
            spaced = [
                f" {piece}" if index else piece
                for pieces in documents[start:end]
                for index, piece in enumerate(pieces)
            ]
            encoded = iter(self.tokenizer.encode_batch(spaced, add_special_tokens=False))
            for pieces in documents[start:end]:
                yield [next(encoded) for _ in pieces]
            start = end

    def encode(self, texts: Sequence[str]) -> list[Tokenized]:
        """Tokenize with white space collapsed, as in both papers. Mark lines and paragraphs."""
        lines = [list(_lines(composed(text))) for text in texts]
        encoded = self.encode_pieces([[line for line, _ in document] for document in lines])
        documents = []
        for document, pieces in zip(lines, encoded, strict=True):
            tokens = joined_ids(pieces)
            breaks = np.zeros(len(tokens) + 1, np.uint8)
            starts = np.cumsum([0, *map(len, pieces)])[:-1]
            np.maximum.at(breaks, starts, np.array([begins for _, begins in document], np.uint8))
            last_words = (piece.token_to_word(len(piece) - 1) for piece in pieces if len(piece))
            words = sum(last + 1 for last in last_words if last is not None)
            documents.append(Tokenized(tokens, breaks[:-1], words))
        return documents

    def encode_sentences(
        self, texts: Sequence[str], ranked: Sequence[RankedSentences]
    ) -> list[dict[str, np.ndarray]]:
        """Return, per document, the fields of `Tokenized` that are about sentences."""
        sentences = [document.texts(text) for text, document in zip(texts, ranked, strict=True)]
        return [
            {
                "sentence_tokens": joined_ids(pieces),
                "sentence_ends": np.cumsum([len(piece) for piece in pieces], dtype=int),
                "ranking": document.ranking,
            }
            for document, pieces in zip(ranked, self.encode_pieces(sentences), strict=True)
        ]
