"""CogLTX (Ding et al. 2020): a judge recalls key blocks, and a reasoner classifies them.

A reading's sequences are the document's blocks, each with its separator. A memory is a sorted
array of block numbers that fit in `max_length` tokens.
"""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longdoc.errors import LongdocError
from longdoc.inputs.blocks import split_blocks
from longdoc.inputs.reading import Reading, Tokenized
from longdoc.models.classifier import Classifier, Problem
from longdoc.models.encoder import Encoder, group_by_budget
from longdoc.models.heads import build_head
from longdoc.study.settings import Settings

Blocks = list[np.ndarray]
Memories = list[tuple[Blocks, np.ndarray]]
_KEPT = 3


class CogLTX(Classifier):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        super().__init__(transformer, settings, problem)
        self.require_positions("max_length")
        self.room = settings.max_length - 1  # beside [CLS]
        if self.room < settings.segment_length:
            raise LongdocError("`cogltx` needs max_length to exceed segment_length. Raise it.")
        self.head = build_head(self.encoder, settings, problem.outputs)
        self.judge = Encoder(copy.deepcopy(transformer))
        self.judge_head = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(self.judge.width, 1)
        )

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        blocks = split_blocks(document, self.vocabulary, self.settings.segment_length - 1)
        return Reading([np.append(block, self.vocabulary.sep) for block in blocks])

    def fill(self, blocks: Blocks, candidates: Iterable[int]) -> np.ndarray:
        """A memory of the candidates, in their order, until one does not fit."""
        order = np.array(list(dict.fromkeys(candidates)), int)
        return np.sort(order[np.cumsum([len(blocks[number]) for number in order]) <= self.room])

    def _sequences(self, memories: Memories) -> list[np.ndarray]:
        start = [self.vocabulary.cls]
        return [
            np.concatenate([start, *(blocks[n] for n in memory)]) for blocks, memory in memories
        ]

    def reason(self, memories: Memories) -> Tensor:
        return self.head(self.encoder.first_states(self._sequences(memories)))

    def judge_tokens(self, memories: Memories) -> list[Tensor]:
        """Per memory, a logit for each token after [CLS]."""
        sequences = self._sequences(memories)
        sizes = [len(sequence) for sequence in sequences]
        groups = group_by_budget(sizes, self.judge.token_budget)
        logits = torch.cat([self.judge_head(self.judge.states(sequences[g])) for g in groups])
        return [part[1:] for part in logits.float().squeeze(1).split(sizes)]

    @staticmethod
    def block_scores(blocks: Blocks, memory: np.ndarray, logits: Tensor) -> np.ndarray:
        """The mean over each block's tokens."""
        lengths = np.array([len(blocks[number]) for number in memory])
        chances = logits.detach().sigmoid().cpu().numpy()
        return np.add.reduceat(chances, np.cumsum(lengths) - lengths) / lengths

    def _best_beside(self, blocks: Blocks, kept: np.ndarray) -> np.ndarray:
        """Score every other block beside the kept ones, and fill the memory with the best."""
        others = np.setdiff1d(np.arange(len(blocks)), kept)
        free = self.room - sum(len(blocks[number]) for number in kept)
        groups = group_by_budget([len(blocks[number]) for number in others], free)
        memories = [(blocks, np.union1d(kept, others[group])) for group in groups]
        scores = np.zeros(len(blocks))
        for (_, memory), logits in zip(memories, self.judge_tokens(memories), strict=True):
            scores[memory] = self.block_scores(blocks, memory, logits)
        return self.fill(blocks, [*kept, *others[np.argsort(-scores[others], kind="stable")]])

    @torch.no_grad()
    def recall(self, blocks: Blocks) -> np.ndarray:
        if sum(map(len, blocks)) <= self.room:
            return np.arange(len(blocks))
        memory = self._best_beside(blocks, np.zeros(0, int))
        scores = self.block_scores(blocks, memory, self.judge_tokens([(blocks, memory)])[0])
        keep = min(_KEPT, self.room // self.settings.segment_length - 1)
        return self._best_beside(blocks, memory[np.argsort(-scores, kind="stable")[:keep]])

    def forward(self, readings: list[Reading]) -> Tensor:
        return self.reason([(r.sequences, self.recall(r.sequences)) for r in readings])
