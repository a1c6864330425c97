"""Dev scores that tuning did not see: each fold of dev takes what is best on the other folds."""

from collections.abc import Callable

import numpy as np

from longdoc.classical.folds import fold_numbers

FOLDS = 5
# From the other folds' gold labels and a candidate's scores there: its quality and its threshold.
Tune = Callable[[np.ndarray, np.ndarray], tuple[float, float]]


def dev_folds(gold: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A dev set that is all one group is split by document, or nothing would be left to tune on."""
    return fold_numbers(gold, groups if np.ptp(groups) else np.arange(len(gold)), FOLDS)


class CrossFittedChoice:
    """Offer it each candidate's scores on dev. The first wins a tie. Only `scores` is kept."""

    scores: np.ndarray  # of each fold's best candidate, less its threshold

    def __init__(self, gold: np.ndarray, groups: np.ndarray, tune: Tune) -> None:
        self._gold, self._folds, self._tune = gold, dev_folds(gold, groups), tune
        self._best: dict[int, float] = {}

    def offer(self, scores: np.ndarray) -> None:
        if not self._best:
            self.scores = np.empty_like(scores)
        for fold in np.unique(self._folds).tolist():
            others = self._folds != fold
            quality, threshold = (
                self._tune(self._gold[others], scores[others]) if others.any() else (0.0, 0.0)
            )
            if quality > self._best.get(fold, -1):
                self._best[fold] = quality
                self.scores[~others] = scores[~others] - threshold
