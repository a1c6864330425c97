"""Dai et al.'s hierarchical transformer: segments, two blocks over them, and a max-pool."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longdoc.inputs.reading import Reading, Tokenized
from longdoc.inputs.segments import even_segments, paragraphs
from longdoc.models.classifier import Classifier, Problem
from longdoc.models.encoder import per_document
from longdoc.models.heads import build_head
from longdoc.study.settings import Settings


def sinusoids(count: int, width: int) -> Tensor:
    column = torch.arange(width)
    angles = torch.arange(count).unsqueeze(1) / 10_000 ** (column // 2 * 2 / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())


class Hierarchical(Classifier):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        super().__init__(transformer, settings, problem)
        self.require_positions("segment_length")
        width, heads = self.encoder.width, transformer.config.num_attention_heads
        most = len(self._pieces(Tokenized.plain(np.zeros(settings.max_length, int)))[0])
        most = max(most, settings.max_length // settings.segment_length)
        self.positions = nn.Parameter(sinusoids(most, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, settings.dropout, "gelu", batch_first=True
            )
            for _ in range(2)
        )
        self.head = build_head(self.encoder, settings, problem.outputs)

    def _pieces(self, document: Tokenized) -> tuple[list[np.ndarray], bool]:
        """The segments before [CLS] is added, and whether they leave any tokens out."""
        length, limit = self.settings.segment_length, self.settings.max_length
        if self.settings.split == "structure":
            pieces = [p[: length - 1] for p in paragraphs(document)[: max(limit // length, 1)]]
            return pieces, sum(map(len, pieces)) < len(document.tokens)
        shared = int(length * self.settings.overlap)
        pieces = even_segments(document.tokens[:limit], length - 1, shared)
        return pieces, len(document.tokens) > limit

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        pieces, cut = self._pieces(document)
        return Reading([np.concatenate([[self.vocabulary.cls], piece]) for piece in pieces], cut)

    def forward(self, readings: list[Reading]) -> Tensor:
        firsts = self.encoder.first_states([s for reading in readings for s in reading.sequences])
        counts = [len(reading.sequences) for reading in readings]
        segments, real = per_document(firsts, counts)
        segments = segments + self.positions[: segments.shape[1]]
        for block in self.blocks:
            segments = block(segments, src_key_padding_mask=~real)
        if self.settings.head == "lwan":
            return self.head(segments[real], counts)
        return self.head(segments.masked_fill(~real.unsqueeze(2), -torch.inf).amax(1))
