"""Finds candidate labels cheaply, and ranks them with one model that all the labels share."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.methods.interface import CorpusSize, Method, Split
from longdoc.stats.folds import FOLDS

if TYPE_CHECKING:
    from longdoc.methods.rerank.reranker import Reranker

ENOUGH_DEV = 500  # documents, to fit the ranker without folds of the training set


class Rerank(Method):
    is_seeded = False
    can_refit = holds_out_train = tunes_threshold = True

    @classmethod
    def fit_seconds(cls, settings: Mapping[str, Any], size: CorpusSize, cores: int) -> float:
        fits = 1 if size.documents // 5 >= ENOUGH_DEV * 1.3 else 1 + 0.8 * FOLDS
        svms = 1.5e-3 * size.documents / min(cores, 4) ** 0.7
        return 8 + fits * (svms + 1e-7 * size.characters) + 2e-7 * size.documents * size.labels

    @cached_property
    def model(self) -> "Reranker":
        from longdoc.methods.rerank.reranker import Reranker

        return Reranker(self.task, self.label_names, self.names_of_labels)

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        self.model.fit(train, dev)

    def held_out_scores(self) -> dict[str, np.ndarray]:
        return self.model.held_out

    def refit(self, documents: Split, seed: int) -> None:
        self.model.refit(documents)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self.model.scores(texts)

    def save(self, folder: Path) -> None:
        self.model.save(folder)

    def load(self, folder: Path) -> None:
        self.model.load(folder)
