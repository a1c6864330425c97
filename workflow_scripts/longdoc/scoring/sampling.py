"""95% intervals for micro-F1 that allow for the sampling of documents, by group.

Documents of one group tend to be right or wrong together, so a group is one observation.
"""

import numpy as np
from scipy import special

from longdoc.scoring.statistics import Interval


def _by_group(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Two rows: the numerator and the denominator of micro-F1, for each group."""
    _, group_of = np.unique(groups, return_inverse=True)
    counts = 2 * (truth & predicted).sum(1), truth.sum(1) + predicted.sum(1)
    return np.array([np.bincount(group_of, each) for each in counts])


def _linearised(counts: np.ndarray) -> tuple[float, np.ndarray]:
    """Micro-F1, and each group's first-order share in its error."""
    total = max(counts[1].sum(), 1)
    score = float(counts[0].sum() / total)
    return score, (counts[0] - score * counts[1]) / total


def _variance(shares: np.ndarray) -> float:
    return float((shares**2).sum() * len(shares) / max(len(shares) - 1, 1))


def _quantile(groups: int) -> float:
    return float(special.stdtrit(max(groups - 1, 1), 0.975))


def f1_interval(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> Interval:
    """Wilson's interval at the effective sample size (Kish, 1965), which stays wide at 100%."""
    score, shares = _linearised(_by_group(truth, predicted, groups))
    variance = _variance(shares)
    size = score * (1 - score) / variance if variance > 1e-15 else len(shares)
    pull = _quantile(len(shares)) ** 2 / size
    middle = (score + pull / 2) / (1 + pull)
    width = (pull * score * (1 - score) + pull**2 / 4) ** 0.5 / (1 + pull)
    return Interval(score, max(min(middle - width, score), 0), min(max(middle + width, score), 1))


def f1_difference(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray
) -> Interval:
    """The first predictions' micro-F1 minus the second's, on the same documents."""
    counts = [_by_group(truth, predicted, groups) for predicted in (first, second)]
    (ours, our_shares), (theirs, their_shares) = map(_linearised, counts)
    # One more disagreement each way, as in `statistics.mean_difference`.
    one_label = 2 / max(counts[0][1].sum(), 1)
    variance = _variance(our_shares - their_shares) + 2 * one_label**2
    estimate, width = ours - theirs, _quantile(len(our_shares)) * float(variance) ** 0.5
    return Interval(estimate, max(estimate - width, -1), min(estimate + width, 1))
