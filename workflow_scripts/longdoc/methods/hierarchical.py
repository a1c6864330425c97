"""The methods that encode segments: Dai et al.'s hierarchical transformer, ToBERT and PLM-ICD."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from longdoc.methods.interface import Setting
from longdoc.methods.neural import _RULES, HEAD, MAX_LENGTH, OVERLAP, SEGMENT_LENGTH, NeuralMethod
from longdoc.neural.tokens import ModelInput, Tokenized, even_segments, paragraphs

if TYPE_CHECKING:
    from torch import Tensor

_HEADS, _HIDDEN_UNITS = 2, 30


class Hierarchical(NeuralMethod):
    reads_past_positions = True
    defaults = {"max_length": 4096, "segment_length": 128, "overlap": 0.25}
    defaults |= {"split": "even", "head": "linear"}
    setting_rules = _RULES | {
        "max_length": MAX_LENGTH,
        "segment_length": SEGMENT_LENGTH,
        "overlap": OVERLAP,
        "split": Setting(
            Literal["even", "structure"],
            "`even` segments, or `structure`: one segment per paragraph, truncated to fit.",
        ),
        "head": HEAD,
    }

    @classmethod
    def ignored_settings(cls, settings: Mapping[str, Any]) -> set[str]:
        by_paragraph = settings["split"] == "structure"
        return super().ignored_settings(settings) | ({"overlap"} if by_paragraph else set())

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        kept = super().tokens_read(settings, length)
        return kept / (1 - settings["overlap"]) if settings["split"] == "even" else kept

    def build(self, network: Any) -> None:
        from torch import nn

        from longdoc.neural.network import sinusoids

        self.require_positions("segment_length")
        encoder, settings = network.encoder, self.settings
        width, heads = encoder.width, encoder.attention_heads
        most = len(self._segments(Tokenized.plain(np.zeros(settings["max_length"], int)))[0])
        most = max(most, settings["max_length"] // settings["segment_length"])
        network.positions = nn.Parameter(sinusoids(most, width))
        network.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, settings["dropout"], "gelu", batch_first=True
            )
            for _ in range(2)
        )
        network.head = self.standard_head()

    def _segments(self, document: Tokenized) -> tuple[list[np.ndarray], bool]:
        """Return the segments before [CLS] is added, and whether they leave any tokens out."""
        length, limit = self.settings["segment_length"], self.settings["max_length"]
        if self.settings["split"] == "structure":
            segments = [p[: length - 1] for p in paragraphs(document)[: max(limit // length, 1)]]
            return segments, sum(map(len, segments)) < len(document.tokens)
        shared = int(length * self.settings["overlap"])
        segments = even_segments(document.tokens[:limit], length - 1, shared)
        return segments, len(document.tokens) > limit

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        segments, truncated = self._segments(document)
        return ModelInput(list(map(self.vocabulary.opened, segments)), truncated)

    def encode(self, inputs: list[ModelInput]) -> "Tensor":
        from longdoc.neural.encoder import per_document

        network, counts = self.network, [len(each.sequences) for each in inputs]
        firsts = network.encoder.first_states([s for each in inputs for s in each.sequences])
        segments, real = per_document(firsts, counts)
        segments = segments + network.positions[: segments.shape[1]]
        for block in network.blocks:
            segments = block(segments, src_key_padding_mask=~real)
        if self.settings["head"] == "lwan":
            return network.head(segments[real], counts)
        return network.head(segments.masked_fill(~real.unsqueeze(2), -math.inf).amax(1))

    def reads_only_start_of(self, text: str) -> bool:
        return self.settings["split"] == "even" and self.is_truncated(text)


class ToBERT(NeuralMethod):
    """Pappagari et al. (2019): one transformer layer over all of a document's segments."""

    defaults = {"segment_length": 200, "overlap": 0.25}
    setting_rules = _RULES | {"segment_length": SEGMENT_LENGTH, "overlap": OVERLAP}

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


class PlmIcd(NeuralMethod):
    """Huang, Tsai and Chen (2022): label-aware attention over the tokens of all the segments."""

    reads_past_positions = True
    defaults = {"max_length": 3072, "segment_length": 128}
    setting_rules = _RULES | {"max_length": MAX_LENGTH, "segment_length": SEGMENT_LENGTH}

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        return super().tokens_read(settings, length) * 12 / 11  # its last layer runs on all tokens

    def build(self, network: Any) -> None:
        from longdoc.neural.network import LabelAwareAttention

        self.require_positions("segment_length")
        network.head = LabelAwareAttention(
            network.encoder.width, network.outputs, self.settings["dropout"]
        )

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        length, limit = self.settings["segment_length"], self.settings["max_length"]
        segments = even_segments(document.tokens[:limit], length - self.vocabulary.specials, 0)
        return ModelInput(
            [self.vocabulary.wrap(s, length) for s in segments], len(document.tokens) > limit
        )

    def encode(self, inputs: list[ModelInput]) -> "Tensor":
        states = self.network.encoder.states([s for each in inputs for s in each.sequences])
        return self.network.head(states, [each.size for each in inputs])

    def reads_only_start_of(self, text: str) -> bool:
        return self.is_truncated(text)
