"""Turns a method's scores into probabilities, without changing which labels it predicts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from longdoc.base.limits import KEEP_ALL_UP_TO, Task

_LEAST_SCORE, _LEAST_LEAD = 1e-7, 1e-3
_LABEL_RIDGE, _POWER_RIDGE = 5.0, 4.0
_MOST_DECISIONS = 2_000_000  # the most scores that a fit uses
_BINS = 10


def _logs(scores: np.ndarray, task: Task) -> np.ndarray:
    scores = np.clip(scores.astype(float), _LEAST_SCORE, 1 - _LEAST_SCORE)
    return special.logit(scores) if task == "multilabel" else np.log(scores)


def _leads(logs: np.ndarray) -> np.ndarray:
    """Return the lead of each document's top label over its second, as a column."""
    return np.diff(np.partition(logs, -2, axis=1)[:, -2:]) + _LEAST_LEAD


def _with_missing_scores(scores: np.ndarray, task: Task) -> np.ndarray:
    """Share what is left of 1 among unstored scores. A run with many labels keeps only the best."""
    if task == "multilabel" or not (missing := scores == 0).any():
        return scores
    rest = np.maximum(1 - scores.sum(1, keepdims=True), 0)
    return np.where(missing, rest / np.maximum(missing.sum(1, keepdims=True), 1), scores)


@dataclass(frozen=True)
class Calibration:
    """A fitted map from scores to probabilities.

    Single-label tasks use temperature scaling, with a slope that grows as a power of the top
    label's lead. Multi-label tasks use Platt scaling, with one slope and an intercept for each
    label, which is the log-odds at which that label is predicted.
    """

    task: Task
    slope: float
    intercepts: list[float]
    power: float = 0.0

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        logs = _logs(scores, self.task)
        if self.task == "multilabel":
            return special.expit(self.slope * logs + self.intercepts)
        return special.softmax(self.slope * _leads(logs) ** self.power * logs, axis=1)

    def of_stored(self, scores: np.ndarray) -> np.ndarray:
        parts = np.array_split(scores, scores.size // _MOST_DECISIONS + 1)  # to bound the memory
        found = (self.probabilities(_with_missing_scores(part, self.task)) for part in parts)
        return np.vstack([part.astype(np.float32) for part in found])

    @property
    def thresholds(self) -> list[float]:
        return special.expit(self.intercepts).tolist()


def _temperature(scores: np.ndarray, gold: np.ndarray, task: Task) -> tuple[float, float]:
    """Fit the slope and power to whether the top label is right, since people act on its score."""
    from scipy import optimize

    logs = _logs(_with_missing_scores(scores, task), task)
    logs -= logs.max(1, keepdims=True)
    is_right = gold[np.arange(len(gold)), logs.argmax(1)]
    # Platt's targets: a few documents that are all right do not show certainty.
    target = (is_right * len(gold) + 1) / (len(gold) + 2)

    leads = _leads(logs)
    typical = np.median(leads)

    def loss(log_slope: float, power: float = 0) -> float:
        slopes = np.exp(log_slope) * (leads / typical) ** power
        top = np.clip(1 / np.exp(slopes * logs).sum(1), 1e-12, 1 - 1e-12)
        prior = _POWER_RIDGE * power**2 / 2
        return float(prior - target @ np.log(top) - (1 - target) @ np.log1p(-top))

    near = min(np.arange(-4.0, 7), key=loss)
    bounds = (near - 3, near + 3), (-0.7, 1.5)  # above -1, more lead means more probability
    log_slope, power = optimize.minimize(lambda at: loss(*at), (near, 0), bounds=bounds).x
    return float(np.exp(log_slope) / typical**power), float(power)


def _platt(scores: np.ndarray, gold: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray]:
    from scipy import optimize

    # A score of 0 may be one that was not stored, and then says nothing.
    rows, labels = np.nonzero(scores if scores.shape[1] > KEEP_ALL_UP_TO else np.ones(scores.shape))
    logs, rarity = _logs(scores[rows, labels], "multilabel"), np.log(counts + 1.0)
    rarity -= rarity.mean()
    inputs = np.stack([logs, np.ones(len(logs)), rarity[labels]], axis=1)
    target = (gold[rows, labels] * len(logs) + 1) / (len(logs) + 2)
    ridge = np.r_[0.01, 1, 1, np.full(len(counts), _LABEL_RIDGE)]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total = inputs @ weights[:3] + weights[3:][labels]
        errors = special.expit(total) - target
        value = np.logaddexp(0, total).sum() - target @ total + ridge @ weights**2 / 2
        return value, np.r_[
            errors @ inputs, np.bincount(labels, errors, len(counts))
        ] + ridge * weights

    bounds = [(0.02, None), *[(None, None)] * (len(ridge) - 1)]
    start = np.r_[1, np.zeros(len(ridge) - 1)]
    fitted = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 100}).x
    return float(fitted[0]), fitted[1] + fitted[2] * rarity + fitted[3:]


def fit_calibration(
    scores: np.ndarray, gold: np.ndarray, task: Task, counts: np.ndarray
) -> Calibration:
    """Fit a calibration to held-out scores. `counts` has each label's count in the training set."""
    if task == "multilabel":
        step = -(-np.count_nonzero(scores) // _MOST_DECISIONS) or 1
        slope, intercepts = _platt(scores[::step], gold[::step], counts)
        return Calibration(task, slope, intercepts.tolist())
    step = -(-scores.size // _MOST_DECISIONS)
    slope, power = _temperature(scores[::step], gold[::step], task)
    return Calibration(task, slope, [0.0] * len(counts), power)


def reliability(gold: np.ndarray, probabilities: np.ndarray, task: Task) -> np.ndarray:
    """Return the size, mean probability and share that is right, for ten bins of equal count.

    It covers each document's top label or, if multi-label, every label of every document.
    """
    if task == "multilabel":
        confidence, right = probabilities.ravel(), gold.ravel()
    else:
        confidence = probabilities.max(1)
        right = gold[np.arange(len(gold)), probabilities.argmax(1)]
    if len(confidence) > _MOST_DECISIONS:  # sorting values is far quicker than sorting places
        ordered = np.sort(confidence)
        parts, ranks = np.array_split(ordered, _BINS), np.sort(confidence[right])
        middles = (ordered.searchsorted(ranks) + ordered.searchsorted(ranks, "right")) // 2
        hits = np.bincount(middles * _BINS // len(ordered), minlength=_BINS)
        return np.array(
            [(len(p), p.mean(dtype=float), n / len(p)) for p, n in zip(parts, hits, strict=True)]
        )
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(_BINS, len(confidence)))
    return np.array(
        [(len(each), confidence[each].mean(dtype=float), right[each].mean()) for each in bins]
    )


def calibration_error(bins: np.ndarray) -> float:
    """Return the expected calibration error of the bins from `reliability`."""
    sizes, confidence, right = bins.T
    return float(sizes @ np.abs(confidence - right) / sizes.sum())
