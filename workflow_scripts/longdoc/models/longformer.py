"""Longformer (Beltagy et al. 2020): a sliding window, and a few tokens that see everything."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from longdoc.inputs.global_tokens import by_tfidf, evenly_spaced, inverse_document_frequency
from longdoc.inputs.reading import Reading, Tokenized
from longdoc.models.classifier import Problem
from longdoc.models.conversion import as_longformer
from longdoc.models.truncate import Truncate
from longdoc.study.settings import Settings


class Longformer(Truncate):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        transformer = as_longformer(transformer, settings.max_length, settings.window)
        super().__init__(transformer, settings, problem)
        if settings.global_choice == "tfidf":
            self.register_buffer("idf", torch.zeros(problem.vocabulary.size))

    def learn_from(self, train: Sequence[Tokenized]) -> None:
        if self.settings.global_choice == "tfidf":
            self.idf = torch.tensor(inverse_document_frequency(train, self.vocabulary.size)).float()

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        reading, count = super().read(document), self.settings.globals
        if self.settings.global_choice == "tfidf":
            positions = by_tfidf(reading.sequences[0], self.idf.cpu().numpy(), count)
        else:
            positions = evenly_spaced(reading.size, count)
        return replace(reading, global_positions=positions)
