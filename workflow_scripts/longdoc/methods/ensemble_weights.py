"""How an ensemble combines scores: a weighted sum of its members' log-probabilities or log-odds.

The weights maximise a penalised likelihood of held-out predictions. A member may have moved its
thresholds away from even odds to suit F1, and likelihood alone would move them back. So the
ensemble decides at the same estimated probability as its best member does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longdoc.scoring.metrics import decide, micro_f1
from longdoc.study.catalog import Task

_LEAST_SCORE = 1e-6
_LABELS_FITTED = 64  # for each document, those that the best member ranks highest
# These three apply to weights on standardised inputs.
RIDGE = 0.05
ENTRY_PENALTY = 3.0  # an L1 penalty on all members but the best, which keeps a useless one out
LEAST_WEIGHT = 0.05  # of the best member, so that the scores always rank the labels


def log_scores(scores: np.ndarray, task: Task, kept: int | None = None) -> np.ndarray:
    """Log-odds if multi-label, and otherwise log-probabilities.

    A run with many labels stores only each document's `kept` best scores and those of 0.5 or
    more. The others get one value, so that stored and fresh scores give the same result.
    """
    scores = np.asarray(scores, np.float32)
    if kept:
        last = np.partition(scores, -kept, axis=1)[:, [-kept]]
        scores = np.where(scores >= np.minimum(last, 0.5), scores, np.where(last < 0.5, last, 0.25))
    scores = np.clip(scores, _LEAST_SCORE, 1 - _LEAST_SCORE)
    return np.log(scores / (1 - scores) if task == "multilabel" else scores)


@dataclass(frozen=True)
class Weights:
    members: np.ndarray  # none is negative
    offsets: np.ndarray  # one for each label

    def scores(self, logs: Sequence[np.ndarray], task: Task) -> np.ndarray:
        """From each member's `log_scores`."""
        from scipy import special

        total = self.offsets + sum(w * each for w, each in zip(self.members, logs, strict=True))
        scores = special.expit(total) if task == "multilabel" else special.softmax(total, axis=1)
        return scores.astype(np.float32)


def _quality(gold: np.ndarray, logs: np.ndarray, task: Task) -> float:
    """Micro-F1 plus macro-F1."""
    predicted = decide(logs, task, threshold=0)
    sizes = gold.sum(0) + predicted.sum(0)
    by_label = 2 * (gold & predicted).sum(0)[sizes > 0] / sizes[sizes > 0]
    return micro_f1(gold, predicted) + by_label.sum() / max(len(by_label), 1)


def _regression(inputs: np.ndarray, gold: np.ndarray, task: Task) -> np.ndarray:
    """`inputs` is (documents, labels, columns): the best member, the others, and two terms for
    the labels' base rates, whose coefficients may have either sign."""
    from scipy import optimize, special

    others = inputs.shape[2] - 3
    entry = np.array([0, *[ENTRY_PENALTY] * others, 0, 0])
    flat = inputs.reshape(-1, inputs.shape[2])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total = (flat @ weights).reshape(gold.shape)
        if task == "multilabel":
            normaliser = np.logaddexp(0, total)
        else:
            normaliser = special.logsumexp(total, axis=1, keepdims=True)
        value = normaliser.sum() - total[gold].sum() + (entry + RIDGE / 2 * weights) @ weights
        errors = np.exp(total - normaliser) - gold
        return value, errors.ravel() @ flat + entry + RIDGE * weights

    bounds = [(LEAST_WEIGHT, None), *[(0, None)] * others, (None, None), (None, None)]
    start = np.eye(len(bounds))[0]
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x


def fit_weights(
    logs: Sequence[np.ndarray], gold: np.ndarray, task: Task, frequencies: np.ndarray
) -> Weights:
    """From each member's held-out `log_scores`, and each label's count in the training set."""
    best = int(np.argmax([_quality(gold, each, task) for each in logs]))
    order = [best, *(member for member in range(len(logs)) if member != best)]
    members, offsets = np.zeros(len(logs)), np.zeros(gold.shape[1])
    base_rates = np.log(frequencies + 1.0)
    base_rates -= base_rates.mean()

    count = min(_LABELS_FITTED, gold.shape[1])
    fitted = np.argpartition(logs[best], -count, axis=1)[:, -count:]
    columns = [np.take_along_axis(logs[member], fitted, axis=1) for member in order]
    inputs = np.stack([*columns, base_rates[fitted], np.ones(fitted.shape)], axis=2)
    gold = np.take_along_axis(gold, fitted, axis=1)
    if task != "multilabel":
        inputs, gold = inputs[gold.any(1)], gold[gold.any(1)]
        inputs -= inputs.mean(1, keepdims=True)  # a softmax sees only differences
    if not len(gold):
        members[best] = 1
        return Weights(members, offsets)
    spread = np.append(np.maximum(inputs[..., :-2].std((0, 1)), 1e-3), [1, 1])
    inputs /= spread

    together = _regression(inputs, gold, task) / spread
    members[order] = together[:-2]
    if np.count_nonzero(members) > 1:
        # Either fit's last two terms say at what probability a sum of 0 lies.
        slope, intercept = together[-2:] - _regression(inputs[..., [0, -2, -1]], gold, task)[-2:]
        offsets = slope * base_rates + intercept
    return Weights(members, offsets)


def cross_fitted_scores(
    logs: Sequence[np.ndarray],
    gold: np.ndarray,
    task: Task,
    frequencies: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """Each document's scores, by weights that were fitted without its fold."""
    scores = np.zeros(gold.shape, np.float32)
    for fold in np.unique(folds):
        out = folds == fold
        weights = fit_weights([each[~out] for each in logs], gold[~out], task, frequencies)
        scores[out] = weights.scores([each[out] for each in logs], task)
    return scores
