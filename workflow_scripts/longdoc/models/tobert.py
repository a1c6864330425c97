"""ToBERT (Pappagari et al. 2019): one transformer layer over all of a document's chunks."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from longdoc.inputs.reading import Reading, Tokenized
from longdoc.inputs.segments import even_segments
from longdoc.models.classifier import Classifier, Problem
from longdoc.models.encoder import per_document
from longdoc.models.heads import pooler
from longdoc.study.settings import Settings

_HEADS, _HIDDEN_UNITS = 2, 30


class ToBERT(Classifier):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        super().__init__(transformer, settings, problem)
        self.require_positions("segment_length")
        width = self.encoder.width
        self.pooler = pooler(self.encoder)
        self.block = nn.TransformerEncoderLayer(
            width, _HEADS, dropout=settings.dropout, batch_first=True
        )
        self.head = nn.Sequential(
            nn.Linear(width, _HIDDEN_UNITS), nn.ReLU(), nn.Linear(_HIDDEN_UNITS, problem.outputs)
        )

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        length = self.settings.segment_length
        pieces = even_segments(document.tokens, length - 2, int(length * self.settings.overlap))
        return Reading([self.vocabulary.wrap(piece, length) for piece in pieces])

    def forward(self, readings: list[Reading]) -> Tensor:
        firsts = self.encoder.first_states([s for reading in readings for s in reading.sequences])
        chunks, real = per_document(self.pooler(firsts), [len(r.sequences) for r in readings])
        chunks = self.block(chunks, src_key_padding_mask=~real).masked_fill(~real.unsqueeze(2), 0)
        return self.head(chunks.sum(1) / real.sum(1, keepdim=True))
