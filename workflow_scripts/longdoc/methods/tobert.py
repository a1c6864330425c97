"""ToBERT (Pappagari et al. 2019): one transformer layer over all of a document's segments."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.methods.neural import NeuralMethod
from longdoc.methods.neural_settings import OVERLAP, RULES, SEGMENT_LENGTH
from longdoc.neural.tokens import ModelInput, Tokenized, even_segments

if TYPE_CHECKING:
    from torch import Tensor

_HEADS, _HIDDEN_UNITS = 2, 30


class ToBERT(NeuralMethod):
    defaults = {"segment_length": 200, "overlap": 0.25}
    setting_rules = RULES | {"segment_length": SEGMENT_LENGTH, "overlap": OVERLAP}

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        return length / (1 - settings["overlap"])

    def build(self, network: Any) -> None:
        from torch import nn

        from longdoc.neural.network import pooler

        self.require_positions("segment_length")
        width = network.encoder.width
        network.pooler = pooler(network.encoder)
        network.block = nn.TransformerEncoderLayer(
            width, _HEADS, dropout=self.settings["dropout"], batch_first=True
        )
        network.head = nn.Sequential(
            nn.Linear(width, _HIDDEN_UNITS), nn.ReLU(), nn.Linear(_HIDDEN_UNITS, network.outputs)
        )

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        length = self.settings["segment_length"]
        shared = int(length * self.settings["overlap"])
        segments = even_segments(document.tokens, length - 2, shared)
        return ModelInput([self.vocabulary.wrap(segment, length) for segment in segments])

    def encode(self, inputs: list[ModelInput]) -> "Tensor":
        from longdoc.neural.encoder import per_document

        network, counts = self.network, [len(each.sequences) for each in inputs]
        firsts = network.encoder.first_states([s for each in inputs for s in each.sequences])
        states, real = per_document(network.pooler(firsts), counts)
        states = network.block(states, src_key_padding_mask=~real)
        summed = states.masked_fill(~real.unsqueeze(2), 0).sum(1)
        return network.head(summed / real.sum(1, keepdim=True))
