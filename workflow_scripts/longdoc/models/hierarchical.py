"""Dai et al.'s hierarchical transformer: segments, two blocks over them, and a max-pool."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longdoc.inputs.reading import Reading, Tokenized
from longdoc.inputs.segments import even_segments
from longdoc.models.classifier import Classifier, Problem
from longdoc.models.encoder import per_document
from longdoc.models.heads import vector_head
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
        longest = self.read(Tokenized.plain(np.zeros(settings.max_length, int)))
        self.positions = nn.Parameter(sinusoids(len(longest.sequences), width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, settings.dropout, "gelu", batch_first=True
            )
            for _ in range(2)
        )
        self.head = vector_head(self.encoder, settings, problem.outputs)

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        length, limit = self.settings.segment_length, self.settings.max_length
        shared = int(length * self.settings.overlap)
        pieces = even_segments(document.tokens[:limit], length - 1, shared)
        segments = [np.concatenate([[self.vocabulary.cls], piece]) for piece in pieces]
        return Reading(segments, cut=len(document.tokens) > limit)

    def forward(self, readings: list[Reading]) -> Tensor:
        firsts = self.encoder.first_states([s for reading in readings for s in reading.sequences])
        segments, real = per_document(firsts, [len(reading.sequences) for reading in readings])
        segments = segments + self.positions[: segments.shape[1]]
        for block in self.blocks:
            segments = block(segments, src_key_padding_mask=~real)
        return self.head(segments.masked_fill(~real.unsqueeze(2), -torch.inf).amax(1))
