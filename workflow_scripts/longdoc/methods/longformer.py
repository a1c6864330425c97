"""Sparse attention: Longformer (Beltagy et al. 2020) and BigBird (Zaheer et al. 2020)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from longdoc.base.install import require
from longdoc.methods.interface import ComparisonFacts, Setting
from longdoc.methods.neural import Tokenize
from longdoc.methods.truncate import Truncate
from longdoc.neural import tokens
from longdoc.neural.families import can_convert, tokens_in_tile
from longdoc.neural.objectives import Classification, Labelled
from longdoc.neural.tokens import ModelInput, Tokenized

if TYPE_CHECKING:
    from torch import nn

_TOKENS_PER_GLOBAL = 13  # it is one more key, and its own query costs one for each of 12 heads
Module = TypeVar("Module", bound="nn.Module")
_TOKENS_IN_BLOCKS = 10 * 64  # blocks: 3 nearby, 3 random, and 2 global, which also see all


def _check_even(window: int) -> int:
    if window % 2:
        raise ValueError(f"window is {window}, but must be even: half lies on each side")
    return window


class Longformer(Truncate):
    reads_past_positions = True
    defaults = {"max_length": 4096, "window": 512, "globals": 1, "global_choice": "even"}
    defaults |= {"head": "linear", "tapt_length": 4096, "tapt_batch_size": 8, "tapt_epochs": 6}
    setting_rules = Truncate.setting_rules | {
        "window": Setting(
            int,
            "Width of local attention, both sides together.",
            in_name="w",
            check=_check_even,
            ge=2,
        ),
        "globals": Setting(
            int, "Tokens with global attention, `[CLS]` included.", in_name="g", ge=1
        ),
        "global_choice": Setting(
            Literal["even", "tfidf"],
            "`even` spaces the global tokens over the document; `tfidf` takes the top scorers.",
        ),
    }
    tapt_method = "longformer"

    @classmethod
    def ignored_settings(cls, settings: Mapping[str, Any]) -> set[str]:
        only_cls = settings["globals"] == 1
        return super().ignored_settings(settings) | ({"global_choice"} if only_cls else set())

    @classmethod
    def suggested_settings(cls, situation: ComparisonFacts) -> dict[str, Any]:
        settings = super().suggested_settings(situation) | {"window": 128, "globals": 16}
        if situation.on_gpu and not situation.backbone_is_given:
            settings["backbone"] = "longformer"
        return settings | ({"tapt_batch_size": 8} if situation.tapt else {})

    @classmethod
    def why_unsuited(cls, situation: ComparisonFacts) -> str | None:
        if can_convert(situation.backbone_config):
            return None
        return f"{situation.backbone} cannot be converted to one"

    @classmethod
    def tokens_attended(cls, settings: Mapping[str, Any], length: float) -> float:
        local = min(super().tokens_attended(settings, length), tokens_in_tile(settings["window"]))
        return local + _TOKENS_PER_GLOBAL * settings["globals"]

    def convert_backbone(self, transformer: Any, for_tapt: bool = False) -> Any:
        from longdoc.neural.pretrained import as_longformer

        return as_longformer(transformer, self.settings["max_length"], self.settings["window"])

    def build(self, network: Any) -> None:
        import torch

        super().build(network)
        if self.settings["global_choice"] == "tfidf":
            network.register_buffer("idf", torch.zeros(self.vocabulary.size))

    def objective(self, train: Labelled, dev: Labelled, tokenize: Tokenize) -> Classification:
        if self.settings["global_choice"] == "tfidf":
            idf = tokens.inverse_document_frequency(train.documents, self.vocabulary.size)
            self.network.idf = self.network.idf.new_tensor(idf)
        return super().objective(train, dev, tokenize)

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        start, count = super().read(document), self.settings["globals"]
        if self.settings["global_choice"] == "tfidf":
            positions = tokens.by_tfidf(start.sequences[0], self.network.idf.cpu().numpy(), count)
        else:
            positions = tokens.evenly_spaced(start.size, count)
        return replace(start, global_positions=positions)


def fast_longformer(model: Module) -> Module:
    """Switch every Longformer inside `model` to longdoc's attention, in place, and return it.

    The state dict, the outputs and attention dropout are unchanged. A call with
    `output_attentions=True` runs transformers' own code.
    """
    require("fast_longformer", "torch", "transformers")
    from longdoc.neural.fast_longformer import switch_longformers

    switch_longformers(model)
    return model


class BigBird(Truncate):
    reads_past_positions = True
    defaults = {"max_length": 4096, "head": "linear"}
    tapt_method = "bigbird"

    @classmethod
    def suggested_settings(cls, situation: ComparisonFacts) -> dict[str, Any]:
        own = {} if situation.backbone_is_given else {"backbone": "bigbird", "learning_rate": 2e-5}
        return super().suggested_settings(situation) | own

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        return super().tokens_read(settings, length) * 12 / 11  # its last layer runs on all tokens

    @classmethod
    def tokens_attended(cls, settings: Mapping[str, Any], length: float) -> float:
        return min(super().tokens_attended(settings, length), _TOKENS_IN_BLOCKS)

    def convert_backbone(self, transformer: Any, for_tapt: bool = False) -> Any:
        from longdoc.neural.pretrained import as_bigbird, choose_mode_per_call

        if not for_tapt:
            transformer = as_bigbird(transformer, self.settings["max_length"])
            choose_mode_per_call(transformer)
        return transformer
