"""What the fine-tuned methods share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from longdoc.errors import LongdocError
from longdoc.inputs.reading import Reading, Tokenized, Vocabulary
from longdoc.models.encoder import Encoder
from longdoc.study.catalog import Task
from longdoc.study.methods import METHODS
from longdoc.study.settings import Settings


@dataclass(frozen=True)
class Problem:
    task: Task
    labels: list[str]
    vocabulary: Vocabulary

    @property
    def outputs(self) -> int:
        return 1 if self.task == "binary" else len(self.labels)


class Classifier(nn.Module):
    """A method says what it reads of a document, and turns a batch of readings into logits."""

    def __init__(self, transformer: Any, settings: Settings, problem: Problem) -> None:
        super().__init__()
        self.encoder = Encoder(transformer)
        self.settings, self.problem, self.vocabulary = settings, problem, problem.vocabulary

    def learn_from(self, train: Sequence[Tokenized]) -> None:
        """Take any statistics that `read` needs from the training documents."""

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> Reading:
        """`rng` is given in training only."""
        raise NotImplementedError

    def forward(self, readings: list[Reading]) -> Tensor:
        """(documents, outputs)."""
        raise NotImplementedError

    def require_positions(self, setting: str) -> None:
        length, limit = getattr(self.settings, setting), self.encoder.max_length
        if length > limit:
            raise LongdocError(
                f"{setting} is {length}, but backbone '{self.settings.backbone}' reads at most "
                f"{limit} tokens at once. Lower it, or use the method `longformer`."
            )

    def losses(self, logits: Tensor, gold: Tensor) -> Tensor:
        """One loss per document. `gold` is (documents, labels), of ones and zeros."""
        logits = logits.float()
        if self.problem.task == "multiclass":
            return functional.cross_entropy(logits, gold.argmax(1), reduction="none")
        wanted = gold[:, -self.problem.outputs :]
        each = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return each.sum(1) if self.settings.label_loss == "sum" else each.mean(1)

    def scores(self, readings: list[Reading]) -> Tensor:
        """(documents, labels), between 0 and 1."""
        logits = self(readings).float()
        if self.problem.task == "multiclass":
            return logits.softmax(1)
        if self.problem.task == "binary":
            logits = torch.cat([-logits, logits], 1)
        return logits.sigmoid()


def build_classifier(transformer: Any, settings: Settings, problem: Problem) -> Classifier:
    return resolve_name(METHODS[settings.method].implementation)(transformer, settings, problem)
