"""From a document's vector to its logits."""

import copy

from torch import nn

from longdoc.models.encoder import Encoder
from longdoc.study.settings import Settings


def pooler(encoder: Encoder) -> nn.Module:
    """The backbone's dense layer and tanh over [CLS], or new ones if it has none."""
    own = getattr(encoder.transformer, "pooler", None)
    dense = getattr(own, "dense", own)
    if not isinstance(dense, nn.Linear):
        dense = nn.Linear(encoder.width, encoder.width)
    return nn.Sequential(copy.deepcopy(dense), nn.Tanh())


def vector_head(encoder: Encoder, settings: Settings, outputs: int) -> nn.Module:
    width, drop = encoder.width, nn.Dropout(settings.dropout)
    before: list[nn.Module] = []
    if settings.head == "pooler":
        before = [pooler(encoder)]
    elif settings.head == "dense":
        before = [drop, nn.Linear(width, width), nn.Tanh()]
    return nn.Sequential(*before, drop, nn.Linear(width, outputs))
