"""What the loop needs from a task: examples, their loss, and a score on dev."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

    from longdoc.training.loop import Trainer


@dataclass(frozen=True)
class Example:
    content: Any
    size: int  # tokens
    weight: int = 1  # its share of the step's mean: one document, or so many masked tokens


class Objective(ABC):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.state: dict[str, Tensor] = {}  # whatever else training changes, for checkpoints
        self.dev_predictions: np.ndarray | None = None  # behind the latest `dev_score`, if any

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def example(self, index: int, rng: np.random.Generator) -> Example: ...

    @abstractmethod
    def summed_loss(self, contents: list[Any], epoch: int) -> "Tensor": ...

    def after_step(self, gather: Callable[[list[Any]], list[Any]]) -> None:  # noqa: B027
        """The place to change `state`. `gather` joins a list from every process."""

    def dev_score(self, trainer: "Trainer") -> float | None:
        """Higher is better. With None, the last epoch's weights are the result."""
        return None
