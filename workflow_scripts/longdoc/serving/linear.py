"""Scores texts with a saved linear model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from longdoc.models.linear import Linear
from longdoc.study.catalog import Task
from longdoc.study.settings import Settings


class LinearScorer:
    def __init__(self, folder: Path, settings: Settings, task: Task, labels: list[str]) -> None:
        self.model = Linear.load(folder, task, settings.ngrams)

    def stops_early(self, text: str) -> bool:
        return False

    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        return self.model.scores(self.model.features.transform(texts)), [False] * len(texts)
