"""Park et al.'s BERT+TextRank and BERT+Random: a document's start, beside chosen sentences."""

import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.methods.neural import _RULES, LONG_DOCUMENT, MAX_LENGTH, NeuralMethod
from longdoc.neural.tokens import ModelInput, Tokenized

if TYPE_CHECKING:
    from torch import Tensor


def take_sentences(sentences: Sequence[np.ndarray], order: np.ndarray, room: int) -> np.ndarray:
    """Take sentences in `order` until they exceed `room` tokens, and join them in text order."""
    totals = np.cumsum([len(sentences[number]) for number in order])
    taken = np.sort(order[: np.searchsorted(totals, room, "right") + 1])
    return np.concatenate([np.zeros(0, int), *(sentences[number] for number in taken)])


class TextRank(NeuralMethod):
    defaults = {"max_length": 512}
    setting_rules = _RULES | {"max_length": MAX_LENGTH}
    reads_sentences = True

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        return 2 * super().tokens_read(settings, length)

    @classmethod
    def longest_document(cls, settings: Mapping[str, Any]) -> int:
        return max(settings["max_length"], LONG_DOCUMENT)

    def build(self, network: Any) -> None:
        from torch import nn

        from longdoc.neural.network import pooler

        self.require_positions("max_length")
        network.pooler = pooler(network.encoder)
        network.head = nn.Sequential(
            nn.Dropout(self.settings["dropout"]),
            nn.Linear(2 * network.encoder.width, network.outputs),
        )

    def sentence_order(self, document: Tokenized, rng: np.random.Generator | None) -> np.ndarray:
        assert document.ranking is not None
        return document.ranking

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        length = self.settings["max_length"]
        start = self.vocabulary.wrap(document.tokens, length)
        if len(document.tokens) <= length - 2:
            return ModelInput([start, start])
        chosen = take_sentences(
            document.sentences(), self.sentence_order(document, rng), length - 2
        )
        return ModelInput([start, self.vocabulary.wrap(chosen, length)], truncated=True)

    def encode(self, inputs: list[ModelInput]) -> "Tensor":
        network = self.network
        firsts = network.encoder.first_states([s for each in inputs for s in each.sequences])
        return network.head(network.pooler(firsts).view(len(inputs), -1))


class RandomSentences(TextRank):
    def sentence_order(self, document: Tokenized, rng: np.random.Generator | None) -> np.ndarray:
        # Outside training the text seeds the draw, so a document always gets one prediction.
        rng = rng or np.random.default_rng(zlib.crc32(document.tokens.astype("<i4").tobytes()))
        return rng.permutation(len(super().sentence_order(document, rng)))
