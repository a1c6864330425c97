"""Which documents a model may decide alone, if its labels are to reach a given precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longdoc.scoring.sampling import least_ratio

# Each threshold is bounded at 95%. Taking the lowest that passes costs some of that.
_LEVEL, CONFIDENCE = 0.95, 0.9
_MOST_THRESHOLDS = 200
SHOWN_PRECISIONS = (0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Threshold:
    """What held-out documents showed, if those of at least this confidence are decided alone."""

    confidence: float
    share: float  # of the documents
    least_precision: float


def confidences(probabilities: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The mean probability of each document's predicted labels, and 0 where there is none."""
    total = probabilities.sum(1, where=predicted, dtype=float)
    return total / np.maximum(predicted.sum(1), 1)


def review_thresholds(
    gold: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, groups: np.ndarray
) -> list[Threshold]:
    """From the lowest up, each that promises more than those before it."""
    confidence, counts = confidences(probabilities, predicted), predicted.sum(1)
    hits, ordered = (gold & predicted).sum(1), np.sort(confidence[counts > 0])
    found: list[Threshold] = []
    for level in np.unique(ordered[:: len(ordered) // _MOST_THRESHOLDS + 1]):
        alone = (confidence >= level) & (counts > 0)
        least = least_ratio(hits[alone], counts[alone], groups[alone], _LEVEL)
        if least > (found[-1].least_precision if found else 0):
            found.append(Threshold(float(level), float(alone.mean()), least))
    return found


def threshold_for(thresholds: Sequence[Threshold], precision: float) -> Threshold | None:
    """None if that precision is out of reach."""
    return next((each for each in thresholds if each.least_precision >= precision), None)


def decided_alone(
    probabilities: np.ndarray, predicted: np.ndarray, threshold: Threshold | None
) -> np.ndarray:
    least = threshold.confidence if threshold else np.inf
    return (confidences(probabilities, predicted) >= least) & predicted.any(1)
