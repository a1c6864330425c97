"""The study that `longdoc compare` runs: the papers' advice on a GPU, and what fits on a CPU."""

import os
from typing import Any

from longdoc.study.estimates import ASSUMED_TOKENS_PER_SECOND, tokens_read
from longdoc.study.methods import METHODS
from longdoc.study.settings import Settings

CORPUS, STUDY = "documents", "comparison"
DEFAULT_METHODS = ("linear", "truncate", "longformer", "hierarchical")
_SMALL_WIDTH = 384
_STEPS_ON_A_CPU = 400
_FLOPS_PER_CORE, _SECONDS_TO_START, _LINEAR_TOKENS_PER_SECOND = 70e9, 15, 300_000


def default_backbone(on_gpu: bool) -> str:
    return "roberta" if on_gpu else "tiny"


def comparison(
    methods: list[str], backbone: str | None, width: int, documents: int, on_gpu: bool, tapt: bool
) -> dict[str, Any]:
    """`documents` is the size of train, and `width` that of the backbone."""
    shared: dict[str, Any] = {"backbone": backbone or default_backbone(on_gpu), "tapt": tapt}
    # A small model needs a higher rate, and a small corpus needs more steps than 16 a batch gives.
    shared["learning_rate"] = 3e-4 if width <= _SMALL_WIDTH else 2e-5
    shared["batch_size"] = 16 if on_gpu and documents >= 1000 else 8
    if not on_gpu:
        epochs = round(_STEPS_ON_A_CPU * shared["batch_size"] / documents)
        shared |= {"epochs": min(max(epochs, 1), 20), "patience": None, "attention_dropout": 0}
        shared |= {"tapt_epochs": 2, "tapt_batch_size": 32} if tapt else {}
    variants = {}
    for method in methods:
        own = {"method": method} | (shared if METHODS[method].neural else {})
        if method == "longformer":
            own |= {"window": 128, "globals": 16}
            own |= {"backbone": "longformer"} if on_gpu and not backbone else {}
            own |= {"tapt_batch_size": 8} if tapt else {}
        if method == "bigbird" and not backbone:
            own |= {"backbone": "bigbird", "learning_rate": 2e-5}
        variants[method] = own
    return {"title": "The methods on your documents", "corpora": [CORPUS], "variants": variants}


def _flops_per_token(layers: int, width: int) -> float:
    """Forward and backward. The last layer runs on one token, and attention adds its share."""
    return 72 * max(layers - 1, 1) * width * (width + 200)


def seconds_per_run(
    settings: Settings,
    lengths: list[int],
    shape: tuple[int, int],
    on_gpu: bool,
    is_tapt: bool = False,
) -> float:
    """A rough figure. `shape` is the backbone's layers and width."""
    if not METHODS[settings.method].neural:
        return _SECONDS_TO_START / 3 + sum(lengths) / _LINEAR_TOKENS_PER_SECOND
    tokens = (
        3 * sum(lengths) if is_tapt else sum(tokens_read(settings, length) for length in lengths)
    )
    gpu = ASSUMED_TOKENS_PER_SECOND * _flops_per_token(12, 768)
    speed = gpu if on_gpu else _FLOPS_PER_CORE * (os.cpu_count() or 1)
    return _SECONDS_TO_START + settings.epochs * tokens * _flops_per_token(*shape) / speed
