"""Reads the start of the document, and drops the rest."""

from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.methods.neural import _RULES, HEAD, MAX_LENGTH, NeuralMethod
from longdoc.neural.tokens import ModelInput, Tokenized

if TYPE_CHECKING:
    from torch import Tensor


class Truncate(NeuralMethod):
    defaults = {"max_length": 512, "head": "linear"}
    setting_rules = _RULES | {"max_length": MAX_LENGTH, "head": HEAD}

    def build(self, network: Any) -> None:
        self.require_positions("max_length")
        network.head = self.standard_head()

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        sequence = self.vocabulary.wrap(document.tokens, self.settings["max_length"])
        return ModelInput(
            [sequence],
            len(sequence) - self.vocabulary.specials < len(document.tokens),
            np.zeros(1, int),
        )

    def encode(self, inputs: list[ModelInput]) -> "Tensor":
        encoder, head = self.network.encoder, self.network.head
        sequences = [each.sequences[0] for each in inputs]
        positions = [each.global_positions for each in inputs]
        if self.settings["head"] == "lwan":
            return head(encoder.states(sequences, positions), list(map(len, sequences)))
        return head(encoder.first_states(sequences, positions))

    def reads_only_start_of(self, text: str) -> bool:
        return self.is_truncated(text)
