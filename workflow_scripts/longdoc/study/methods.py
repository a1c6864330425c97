"""The registry of methods: where each lives, and which settings it reads."""

from dataclasses import dataclass, field
from typing import Any

# Read by every method that fine-tunes a transformer.
_FINE_TUNING = (
    *("backbone", "epochs", "patience", "batch_size", "learning_rate", "schedule"),
    *("weight_decay", "clip_norm", "dropout", "attention_dropout", "label_loss"),
)


@dataclass(frozen=True)
class Method:
    implementation: str
    reads: tuple[str, ...]
    # Where this method's default is not the one in `Settings`. Run names depend on these.
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def neural(self) -> bool:
        return "backbone" in self.reads


def _neural(implementation: str, *reads: str, **defaults: Any) -> Method:
    return Method(f"longdoc.models.{implementation}", (*reads, *_FINE_TUNING), defaults)


METHODS = {
    "linear": Method("longdoc.models.linear:Linear", ("ngrams",)),
    "truncate": _neural("truncate:Truncate", "max_length", "head", max_length=512),
    "hierarchical": _neural(
        "hierarchical:Hierarchical", "max_length", "segment_length", "overlap", "head"
    ),
    "longformer": _neural("longformer:Longformer", "max_length", "window", "globals", "head"),
}
