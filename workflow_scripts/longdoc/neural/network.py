"""A backbone and the layers that a method adds to it: heads and position encodings."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from longdoc.base.limits import Task
from longdoc.neural.encoder import Encoder
from longdoc.neural.families import pooler_layer
from longdoc.neural.tokens import ModelInput


class Network(nn.Module):
    def __init__(
        self,
        transformer: Any,
        task: Task,
        labels: int,
        label_loss: str,
        read: Callable[..., ModelInput],
        encode: Callable[[list[ModelInput]], Tensor],
    ) -> None:
        """`read` makes a document's input, and `encode` turns inputs into (documents, outputs)."""
        super().__init__()
        self.encoder = Encoder(transformer)
        self.task, self.labels, self.label_loss = task, labels, label_loss
        self.outputs = 1 if task == "binary" else labels
        self.read, self._encode = read, encode

    def forward(self, inputs: list[ModelInput]) -> Tensor:
        return self._encode(inputs)

    def losses(self, logits: Tensor, gold: np.ndarray) -> Tensor:
        """Return one loss per document. `gold` is (documents, labels), of ones and zeros."""
        logits, wanted = logits.float(), torch.from_numpy(gold).to(logits.device, torch.float32)
        if self.task == "multiclass":
            return functional.cross_entropy(logits, wanted.argmax(1), reduction="none")
        wanted = wanted[:, -self.outputs :]
        each = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return each.sum(1) if self.label_loss == "sum" else each.mean(1)

    def scores(self, inputs: list[ModelInput]) -> Tensor:
        """Return scores between 0 and 1, as (documents, labels)."""
        logits = self(inputs).float()
        if self.task == "multiclass":
            return logits.softmax(1)
        if self.task == "binary":
            logits = torch.cat([-logits, logits], 1)
        return logits.sigmoid()


def pooler(encoder: Encoder) -> nn.Module:
    """Return the backbone's dense layer and tanh over [CLS], or new ones if it has none."""
    dense = pooler_layer(encoder.transformer)
    if not isinstance(dense, nn.Linear):
        dense = nn.Linear(encoder.width, encoder.width)
    return nn.Sequential(copy.deepcopy(dense), nn.Tanh())


def build_head(encoder: Encoder, kind: str, outputs: int, dropout: float) -> nn.Module:
    if kind == "lwan":
        return LabelWiseAttention(encoder.width, outputs, dropout)
    width, drop = encoder.width, nn.Dropout(dropout)
    before: list[nn.Module] = []
    if kind == "pooler":
        before = [pooler(encoder)]
    elif kind == "dense":
        before = [drop, nn.Linear(width, width), nn.Tanh()]
    return nn.Sequential(*before, drop, nn.Linear(width, outputs))


class LabelWiseAttention(nn.Module):
    """Dai et al.'s equations 1 to 3, up to the sigmoid."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.keys: nn.Module = nn.Identity()
        self.u = nn.Linear(width, outputs, bias=False)
        self.beta = nn.Linear(width, outputs, bias=False)

    def forward(self, states: Tensor, counts: list[int]) -> Tensor:
        """Return the logits. `states` holds `counts` rows for each document, end to end."""
        states = self.dropout(states)
        # Beta is applied to each state and not to their weighted sum, which is the same thing.
        parts = zip(
            self.u(self.keys(states)).split(counts), self.beta(states).split(counts), strict=True
        )
        return torch.stack([(u.float().softmax(0) * beta).sum(0) for u, beta in parts])


class LabelAwareAttention(LabelWiseAttention):
    """LAAT (Vu et al., 2020), as PLM-ICD uses it: a tanh layer before the attention, and a bias."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__(width, outputs, dropout)
        self.keys = nn.Sequential(nn.Linear(width, width, bias=False), nn.Tanh())
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, states: Tensor, counts: list[int]) -> Tensor:
        return super().forward(states, counts) + self.bias


def sinusoids(count: int, width: int) -> Tensor:
    column = torch.arange(width)
    angles = torch.arange(count).unsqueeze(1) / 10_000 ** (column // 2 * 2 / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())
