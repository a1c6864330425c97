"""The settings that the neural methods share."""

from typing import Any, Literal

from longdoc.methods.interface import ComparisonFacts, Setting
from longdoc.neural.families import layers_and_width

LONG_DOCUMENT = 4096
_SMALL_WIDTH, _STEPS_ON_A_CPU = 384, 400
DEFAULTS: dict[str, Any] = {
    "backbone": "FacebookAI/roberta-base",
    "epochs": 30,
    "patience": 5,
    "batch_size": 16,
    "learning_rate": 2e-5,
    "schedule": "linear",
    "weight_decay": 0.0,
    "clip_norm": 1.0,
    "dropout": 0.1,
    "attention_dropout": None,
    "label_loss": "sum",
    "keep_epoch": "best",
    "tapt": False,
    "tapt_length": 128,
    "tapt_batch_size": 128,
    "tapt_learning_rate": 5e-5,
    "tapt_epochs": 15,
}
OF_TAPT = [key for key in DEFAULTS if key.startswith("tapt_")]
RULES = {
    "backbone": Setting(
        str,
        "A key of `backbones`, a Hub name or `name@revision`, or a folder (starting with `/`, `.` "
        "or `~`).",
    ),
    "epochs": Setting(int, "Most passes over the training set.", ge=1),
    "patience": Setting(
        int | None,
        "Stop after this many epochs with no gain on the dev set; `null` never stops early.",
        ge=1,
    ),
    "batch_size": Setting(int, "Documents in an optimiser step, over all devices.", ge=1),
    "learning_rate": Setting(float, "AdamW's peak learning rate.", gt=0),
    "schedule": Setting(
        Literal["linear", "constant", "linear_by_epoch"],
        "`linear`, 10% warm-up and then linear decay; `constant`; or `linear_by_epoch`, the "
        "linear schedule sized in steps but advanced once an epoch.",
    ),
    "weight_decay": Setting(float, "AdamW's weight decay.", ge=0),
    "clip_norm": Setting(float | None, "Limit on the gradient's norm; `null` for none.", gt=0),
    "dropout": Setting(float, "Dropout on hidden states and in the head.", ge=0, lt=1),
    "attention_dropout": Setting(
        float | None, "Dropout on attention; `null` keeps the backbone's own.", ge=0, lt=1
    ),
    "label_loss": Setting(
        Literal["sum", "mean"], "How a multi-label document's losses combine over its labels."
    ),
    "keep_epoch": Setting(Literal["best", "last"], "The `best` on the dev set, or the `last`."),
    "tapt": Setting(bool, "First continue masked-LM training, on the training set."),
    "tapt_length": Setting(int, "Tokens in a sequence, in TAPT.", ge=4),
    "tapt_batch_size": Setting(int, "Sequences in a step of TAPT.", ge=1),
    "tapt_learning_rate": Setting(float, "TAPT's peak learning rate.", gt=0),
    "tapt_epochs": Setting(int, "TAPT's passes over the training set.", ge=1),
}
# Settings that several methods have, each with a default of its own.
MAX_LENGTH = Setting(int, "Tokens read from a document.", in_name="len", ge=4)
SEGMENT_LENGTH = Setting(int, "Tokens in a segment, special ones included.", in_name="seg", ge=4)
OVERLAP = Setting(float, "Share of a segment taken from the one before.", ge=0, le=0.5)
HEAD = Setting(
    Literal["linear", "pooler", "dense", "lwan"],
    "`linear`; `pooler`, the backbone's pooler and then linear; `dense`, a new dense layer "
    "with tanh and then linear; or `lwan`, label-wise attention.",
    in_name="",
)


def suggested(situation: ComparisonFacts) -> dict[str, Any]:
    """Return the settings that the papers advise on a GPU, or those that fit on a CPU."""
    _, width = layers_and_width(situation.backbone_config)
    settings: dict[str, Any] = {"backbone": situation.backbone, "tapt": situation.tapt}
    # A small model needs a higher rate, and a small corpus needs more steps than 16 a batch gives.
    settings["learning_rate"] = 3e-4 if width <= _SMALL_WIDTH else 2e-5
    settings["batch_size"] = 16 if situation.on_gpu and situation.documents >= 1000 else 8
    if not situation.on_gpu:
        epochs = round(_STEPS_ON_A_CPU * settings["batch_size"] / situation.documents)
        settings |= {"epochs": min(max(epochs, 1), 20), "patience": None, "attention_dropout": 0}
        settings |= {"tapt_epochs": 2, "tapt_batch_size": 32} if situation.tapt else {}
    return settings
