"""Longformer (Beltagy et al. 2020): a sliding window, and a few tokens that see everything."""

from dataclasses import replace
from typing import Any

import numpy as np

from longdoc.inputs.global_tokens import evenly_spaced
from longdoc.inputs.reading import Reading, Tokenized
from longdoc.models.classifier import Problem
from longdoc.models.pretrained import as_longformer
from longdoc.models.truncate import Truncate
from longdoc.study.settings import Settings


class Longformer(Truncate):
    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        transformer = as_longformer(transformer, settings.max_length, settings.window)
        super().__init__(transformer, settings, problem)

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        reading = super().read(document)
        positions = evenly_spaced(reading.size, self.settings.globals)
        return replace(reading, global_positions=positions)
