"""95% intervals that allow for the sampling of documents, by group.

Documents of one group tend to be right or wrong together, so a group is one observation.
"""

import numpy as np
from scipy import sparse, special

from longdoc.scoring.statistics import Interval, MatchCounts


def _linearised(
    parts: np.ndarray, wholes: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """The ratio of the two sums, and each group's first-order share in its error."""
    _, group_of = np.unique(groups, return_inverse=True)
    total = max(wholes.sum(), 1)
    ratio = float(parts.sum() / total)
    return ratio, np.bincount(group_of, parts - ratio * wholes) / total


def _f1_terms(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 2 * (truth & predicted).sum(1), truth.sum(1) + predicted.sum(1)


def _variance(shares: np.ndarray) -> float:
    return float((shares**2).sum() * len(shares) / max(len(shares) - 1, 1))


def _quantile(groups: int) -> float:
    return float(special.stdtrit(max(groups - 1, 1), 0.975))


def _wilson(score: float, variance: float, groups: int) -> tuple[float, float]:
    """At the effective sample size (Kish, 1965). It stays wide at 0 and 100%."""
    size = score * (1 - score) / variance if variance > 1e-15 and 0 < score < 1 else groups
    pull = _quantile(groups) ** 2 / max(size, 1e-9)
    middle = (score + pull / 2) / (1 + pull)
    width = (pull * score * (1 - score) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(min(middle - width, score), 0.0), min(max(middle + width, score), 1.0)


def ratio_interval(parts: np.ndarray, wholes: np.ndarray, groups: np.ndarray) -> Interval:
    """For the sum of the documents' `parts` over that of their `wholes`, such as a precision."""
    ratio, shares = _linearised(parts, wholes, groups)
    return Interval(ratio, *_wilson(ratio, _variance(shares), len(np.unique(groups[wholes > 0]))))


def least_ratio(parts: np.ndarray, wholes: np.ndarray, groups: np.ndarray, level: float) -> float:
    """A one-sided bound: Clopper and Pearson's, at the effective sample size."""
    ratio, shares = _linearised(parts, wholes, groups)
    variance = float((shares**2).sum())
    size = min(ratio * (1 - ratio) / variance, wholes.sum()) if variance > 1e-15 else len(shares)
    return (
        float(special.betaincinv(size * ratio, size * (1 - ratio) + 1, 1 - level)) if ratio else 0
    )


def f1_interval(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> Interval:
    return ratio_interval(*_f1_terms(truth, predicted), groups)


def mean_f1_interval(counts: MatchCounts, groups: np.ndarray) -> Interval:
    """For the mean over these seeds. It leaves out how other seeds would differ."""
    pooled = ratio_interval(2 * counts.hits.mean(0), counts.totals.mean(0), groups)
    mean = float(counts.f1(np.ones(len(groups))).mean())
    return Interval(mean, min(pooled.low, mean), max(pooled.high, mean))


def macro_f1_interval(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> Interval:
    """By the jackknife. A rare label's F1 is biased in a small sample, so the interval is centred
    on the corrected estimate, and widened if need be to hold the plain one."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    count, rows = len(distinct), np.arange(len(groups))
    members = sparse.csr_array((np.ones(len(rows)), (group_of, rows)))
    hits, true = (members @ sparse.csr_array(marks) for marks in (truth & predicted, truth))
    totals = (true + members @ sparse.csr_array(predicted)).tocoo()
    if not totals.nnz:
        return Interval(0.0, 0.0, 1.0)
    label_hits, label_totals = hits.sum(0), totals.sum(0)
    f1, present = 2 * label_hits / np.maximum(label_totals, 1), np.count_nonzero(label_totals)
    score = float(f1.sum() / present)
    # Without a group, only the labels that it touches change.
    left = label_totals[totals.col] - totals.data
    changed = 2 * (label_hits[totals.col] - hits[totals.row, totals.col]) / np.maximum(left, 1)
    sums = f1.sum() + np.bincount(totals.row, changed - f1[totals.col], count)
    without = sums / np.maximum(present - np.bincount(totals.row, left == 0, count), 1)
    corrected = float(np.clip(score + (count - 1) * (score - without.mean()), 0, 1))
    variance = float((count - 1) * without.var())
    low, high = _wilson(corrected, variance, count)
    # The jackknife cannot correct for labels that under two groups have. Allow for their true F1
    # lying halfway up to the mean.
    barely_seen = (label_totals > 0) & (np.bincount(true.indices, minlength=len(f1)) < 2)
    high = min(high + float((score - f1[barely_seen]).clip(0).sum() / present / 2), 1.0)
    return Interval(score, min(low, score), max(high, score))


def f1_difference(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray
) -> Interval:
    """The first predictions' micro-F1 minus the second's, on the same documents."""
    terms = [_f1_terms(truth, predicted) for predicted in (first, second)]
    (ours, our_shares), (theirs, their_shares) = (_linearised(*each, groups) for each in terms)
    # One more disagreement each way, as in `statistics.mean_difference`.
    one_label = 2 / max(terms[0][1].sum(), 1)
    variance = _variance(our_shares - their_shares) + 2 * one_label**2
    estimate, width = ours - theirs, _quantile(len(our_shares)) * float(variance) ** 0.5
    return Interval(estimate, max(estimate - width, -1), min(estimate + width, 1))
