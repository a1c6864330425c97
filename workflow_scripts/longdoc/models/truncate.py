"""Reads the start of the document, and drops the rest."""

from typing import Any

import numpy as np
from torch import Tensor

from longdoc.inputs.reading import Reading, Tokenized
from longdoc.models.classifier import Classifier, Problem
from longdoc.models.heads import build_head
from longdoc.study.settings import Settings


class Truncate(Classifier):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        super().__init__(transformer, settings, problem)
        self.require_positions("max_length")
        self.head = build_head(self.encoder, settings, problem.outputs)

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        sequence = self.vocabulary.wrap(document.tokens, self.settings.max_length)
        return Reading([sequence], len(sequence) - 2 < len(document.tokens), np.zeros(1, int))

    def forward(self, readings: list[Reading]) -> Tensor:
        sequences = [reading.sequences[0] for reading in readings]
        positions: Any = [reading.global_positions for reading in readings]
        if self.settings.head == "lwan":
            return self.head(self.encoder.states(sequences, positions), list(map(len, sequences)))
        return self.head(self.encoder.first_states(sequences, positions))
