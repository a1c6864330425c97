"""BigBird (Zaheer et al. 2020), through transformers' own block-sparse attention."""

from collections.abc import Mapping
from typing import Any

from longdoc.methods.interface import ComparisonFacts
from longdoc.methods.truncate import Truncate

_TOKENS_IN_BLOCKS = 10 * 64  # blocks: 3 nearby, 3 random, and 2 global, which also see all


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
