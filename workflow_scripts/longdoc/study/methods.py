"""The registry of methods: where each lives, and which settings it reads."""

from dataclasses import dataclass, field
from typing import Any

# The model types whose layers are built as BERT's are, and so can be run packed or be converted.
PACKED_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "camembert", "longformer")
# Read by every method that fine-tunes a transformer.
_FINE_TUNING = (
    *("backbone", "epochs", "patience", "batch_size", "learning_rate", "schedule"),
    *("weight_decay", "clip_norm", "dropout", "attention_dropout", "label_loss", "keep_epoch"),
    *("tapt", "tapt_length", "tapt_batch_size", "tapt_learning_rate", "tapt_epochs"),
)


@dataclass(frozen=True)
class Method:
    implementation: str
    reads: tuple[str, ...]
    # Where this method's default is not the one in `Settings`. Run names depend on these.
    defaults: dict[str, Any] = field(default_factory=dict)
    objective: str = "longdoc.training.classification:Classification"
    reads_sentences: bool = False

    @property
    def neural(self) -> bool:
        return "backbone" in self.reads


def _neural(implementation: str, reads: str, defaults: dict[str, Any], **more: Any) -> Method:
    return Method(
        f"longdoc.models.{implementation}", (*reads.split(), *_FINE_TUNING), defaults, **more
    )


_SHORT = {"max_length": 512}
METHODS = {
    "linear": Method("longdoc.models.linear:Linear", ("ngrams",)),
    "truncate": _neural("truncate:Truncate", "max_length head", _SHORT),
    "textrank": _neural("key_sentences:TextRank", "max_length", _SHORT, reads_sentences=True),
    "random": _neural("key_sentences:Random", "max_length", _SHORT, reads_sentences=True),
    "hierarchical": _neural(
        "hierarchical:Hierarchical", "max_length segment_length overlap split head", {}
    ),
    "tobert": _neural("tobert:ToBERT", "segment_length overlap", {"segment_length": 200}),
    "longformer": _neural(
        "longformer:Longformer",
        "max_length window globals global_choice head",
        {"tapt_length": 4096, "tapt_batch_size": 8, "tapt_epochs": 6},
    ),
    "bigbird": _neural("bigbird:BigBird", "max_length head", {}),
    "cogltx": _neural(
        "cogltx:CogLTX",
        "max_length segment_length head",
        _SHORT | {"segment_length": 64},
        objective="longdoc.training.cogltx:Recollection",
    ),
}
