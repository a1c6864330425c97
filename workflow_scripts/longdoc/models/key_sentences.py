"""Park et al.'s two baselines: the start of the document, beside sentences from anywhere in it."""

import zlib
from typing import Any

import numpy as np
from torch import Tensor, nn

from longdoc.inputs.key_sentences import take_sentences
from longdoc.inputs.reading import Reading, Tokenized
from longdoc.models.classifier import Classifier, Problem
from longdoc.models.heads import pooler
from longdoc.study.settings import Settings


class TextRank(Classifier):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        super().__init__(transformer, settings, problem)
        self.require_positions("max_length")
        self.pooler = pooler(self.encoder)
        both = 2 * self.encoder.width
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(both, problem.outputs))

    def order(self, document: Tokenized, rng: np.random.Generator | None) -> np.ndarray:
        assert document.ranking is not None
        return document.ranking

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        length = self.settings.max_length
        start = self.vocabulary.wrap(document.tokens, length)
        if len(document.tokens) <= length - 2:
            return Reading([start, start])
        chosen = take_sentences(document.sentences(), self.order(document, rng), length - 2)
        return Reading([start, self.vocabulary.wrap(chosen, length)], cut=True)

    def forward(self, readings: list[Reading]) -> Tensor:
        firsts = self.encoder.first_states([s for reading in readings for s in reading.sequences])
        return self.head(self.pooler(firsts).view(len(readings), -1))


class Random(TextRank):
    def order(self, document: Tokenized, rng: np.random.Generator | None) -> np.ndarray:
        # Outside training the text seeds the draw, so a document always gets one prediction.
        rng = rng or np.random.default_rng(zlib.crc32(document.tokens.astype("<i4").tobytes()))
        return rng.permutation(len(super().order(document, rng)))
