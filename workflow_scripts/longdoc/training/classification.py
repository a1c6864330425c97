"""Fine-tuning a classifier, as an objective for the loop."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longdoc.inputs.reading import Reading, Tokenized
from longdoc.models.classifier import Classifier
from longdoc.scoring.metrics import decide, micro_f1
from longdoc.training.loop import Trainer
from longdoc.training.objective import Example, Objective

# Documents whose readings are held, and sorted by length, at one time.
_POOL = 512


@dataclass(frozen=True)
class Labelled:
    documents: Sequence[Tokenized]
    gold: np.ndarray  # (documents, labels), boolean


@torch.no_grad()
def predict(trainer: Trainer, documents: Sequence[Tokenized], exact: bool = True) -> np.ndarray:
    """(documents, labels). Each document is scored once, by one of the processes.

    Exact scores are computed in fp32, so that they depend on neither the batch nor the device.
    """
    model, accelerator = trainer.model.eval(), trainer.accelerator

    def score(readings: list[Reading]) -> Tensor:
        scores = torch.zeros(len(readings), len(model.problem.labels), device=accelerator.device)
        for part in trainer.my_slices([reading.size for reading in readings]):
            with nullcontext() if exact else accelerator.autocast():
                scores[part] = model.scores([readings[index] for index in part])
        return scores

    pools = []
    for start in range(0, len(documents), _POOL):
        readings = [model.read(document) for document in documents[start : start + _POOL]]
        mine = trainer.within_memory(partial(score, readings))
        pools.append(accelerator.reduce(mine, "sum").cpu().numpy())
    if not all(np.isfinite(pool).all() for pool in pools):
        raise trainer.diverged("model's output")
    return np.concatenate(pools)


class Classification(Objective):
    def __init__(
        self,
        model: Classifier,
        train: Labelled,
        dev: Labelled,
        tokenize: Callable[[str], np.ndarray],
    ) -> None:
        """`tokenize` is for the objectives that read the labels' names."""
        super().__init__(model)
        self.train, self.dev = train, dev
        model.learn_from(train.documents)

    def __len__(self) -> int:
        return len(self.train.documents)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        reading = self.model.read(self.train.documents[index], rng)
        return Example((index, reading), reading.size)

    def losses(self, logits: Tensor, indices: list[int]) -> Tensor:
        gold = torch.from_numpy(self.train.gold[indices]).to(logits.device, torch.float32)
        return self.model.losses(logits, gold)

    def summed_loss(self, contents: list[Any], epoch: int) -> Tensor:
        logits = self.model([reading for _, reading in contents])
        return self.losses(logits, [index for index, _ in contents]).sum()

    def dev_score(self, trainer: Trainer) -> float:
        """Micro-F1, which is accuracy when each document has one label."""
        scores = predict(trainer, self.dev.documents, exact=False)
        return micro_f1(self.dev.gold, decide(scores, self.model.problem.task))
