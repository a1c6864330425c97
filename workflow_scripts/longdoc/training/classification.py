"""Fine-tuning a classifier, as an objective for the loop. Imports no torch, for methods' sake."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.inputs.tokens import Tokenized
from longdoc.scoring.metrics import decide, micro_f1
from longdoc.training.objective import Example, Objective

if TYPE_CHECKING:
    from torch import Tensor

    from longdoc.training.loop import Trainer


@dataclass(frozen=True)
class Labelled:
    documents: Sequence[Tokenized]
    gold: np.ndarray  # (documents, labels), boolean


class Classification(Objective):
    def __init__(self, network: Any, train: Labelled, dev: Labelled) -> None:
        super().__init__(network)
        self.train, self.dev = train, dev

    def __len__(self) -> int:
        return len(self.train.documents)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        model_input = self.model.read(self.train.documents[index], rng)
        return Example((index, model_input), model_input.size)

    def summed_loss(self, contents: list[Any], epoch: int) -> "Tensor":
        logits = self.model([model_input for _, model_input in contents])
        return self.model.losses(logits, self.train.gold[[index for index, _ in contents]]).sum()

    def dev_score(self, trainer: "Trainer") -> float:
        """Micro-F1, which is accuracy when each document has one label."""
        from longdoc.training.prediction import predict

        self.dev_predictions = predict(trainer, self.dev.documents, exact=False)
        return micro_f1(self.dev.gold, decide(self.dev_predictions, self.model.task))
