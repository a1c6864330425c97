"""A model's predictions on labelled documents, and the figures that describe them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longdoc.base.limits import Task
from longdoc.stats.calibration import calibration_error, reliability
from longdoc.stats.intervals import Interval, f1_interval, macro_f1_interval, ratio_interval


@dataclass(frozen=True)
class Predictions:
    """A model's predictions and the true labels. The arrays have a row for each document."""

    task: Task
    labels: list[str]
    ids: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    lengths: np.ndarray  # in tokens

    @cached_property
    def hits(self) -> np.ndarray:
        return self.truth & self.predicted

    @cached_property
    def true_counts(self) -> np.ndarray:
        return self.truth.sum(0)

    @cached_property
    def by_label(self) -> dict[str, np.ndarray]:
        """Each label's counts, precision, recall and F1. A ratio whose denominator is 0 is 0."""
        hits, true, predicted = self.hits.sum(0), self.true_counts, self.predicted.sum(0)
        return {
            "documents": true,
            "predicted": predicted,
            "precision": hits / np.maximum(predicted, 1),
            "recall": hits / np.maximum(true, 1),
            "f1": 2 * hits / np.maximum(true + predicted, 1),
        }

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Each metric with its interval. Precision and recall pool all labels, as micro-F1 does."""
        truth, predicted, groups = self.truth, self.predicted, self.groups
        hits, is_exact = self.hits.sum(1), (truth == predicted).all(1)
        return {
            "micro_f1": f1_interval(truth, predicted, groups),
            "macro_f1": macro_f1_interval(truth, predicted, groups),
            "precision": ratio_interval(hits, predicted.sum(1), groups),
            "recall": ratio_interval(hits, truth.sum(1), groups),
            "accuracy": ratio_interval(is_exact, np.ones(len(hits)), groups),
        }

    @cached_property
    def reliability(self) -> np.ndarray:
        return reliability(self.truth, self.probabilities, self.task)

    @property
    def calibration_error(self) -> float:
        return calibration_error(self.reliability)
