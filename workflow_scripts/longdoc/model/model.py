"""`longdoc.load`, and the `Model` that it returns."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from longdoc.model.predictor import Predictor, model_folder
from longdoc.stats.metrics import THRESHOLD


class Model:
    """A trained classifier, from `load` or `compare`.

    It has `labels`, `task` (`binary`, `multiclass` or `multilabel`) and `method`.
    """

    def __init__(self, folder: Path) -> None:
        self._predictor = predictor = Predictor(folder)
        self.labels: list[str] = predictor.labels
        self.task: str = predictor.task
        self.method: str = predictor.method

    @property
    def thresholds(self) -> list[float] | None:
        """The score at which each of `labels` is predicted. None if the top label always is."""
        if self.task != "multilabel":
            return None
        assessed = self._predictor.assessment
        return assessed.calibration.thresholds if assessed else [THRESHOLD] * len(self.labels)

    def predict(
        self, texts: Iterable[str], explain: bool = False, precision: float | None = None
    ) -> list[dict[str, Any]]:
        """Return each text's `labels` (best first), `scores` (by label) and whether it was `cut`.

        With `explain`, also `explanation`: by label, passages with `start`, `end` and `weight`.
        With `precision`, also `review`: false where the model may decide alone and still reach it.
        """
        return list(self.stream(texts, explain, precision))

    def stream(
        self, texts: Iterable[str], explain: bool = False, precision: float | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yield what `predict` returns, holding only one batch at a time."""
        if isinstance(texts, str):
            raise TypeError("give a list of texts, not one text")
        if precision is not None and not self._predictor.review_threshold(precision):
            warnings.warn(self._predictor.expectation(precision), stacklevel=3)
        yield from self._predictor.results(texts, explain, precision)


def load(path: str | os.PathLike[str]) -> Model:
    """Load a model's folder, or the `--out` folder of `longdoc compare` that holds one."""
    return Model(model_folder(path))
