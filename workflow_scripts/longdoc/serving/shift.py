"""How a labelled file differs from the documents that a model was trained on."""

from typing import Any

import numpy as np
from scipy import special

from longdoc.scoring.assessment import TrainingData

_LEVEL = 0.01
# A shift is reported if chance does not explain it, and it is at least this large.
_LEAST_DISTANCE, _LEAST_POINTS, _LEAST_FACTOR = 0.15, 0.05, 2


def length_shift(training: TrainingData, lengths: np.ndarray) -> dict[str, int] | None:
    """The median lengths in characters, if Kolmogorov and Smirnov's test tells the two apart."""
    if not (before := np.array(training.length_percentiles)).size:
        return None
    places, now = np.r_[before, lengths], np.sort(lengths)
    then, here = (np.searchsorted(each, places, "right") / len(each) for each in (before, now))
    distance = np.abs(then - here).max()
    size = 1 / (1 / len(now) + 1 / training.documents)
    if distance < _LEAST_DISTANCE or special.kolmogorov(distance * size**0.5) > _LEVEL:
        return None
    return {"training": round(before[50]), "here": round(float(np.median(now)))}


def label_shifts(training: TrainingData, labels: list[str], truth: np.ndarray) -> dict[str, Any]:
    """The labels whose share has changed, by Fisher's exact test, the largest change first."""
    from scipy.stats import hypergeom

    counts, earlier = truth[:, : len(labels)].sum(0), np.array(training.label_counts)
    now, before = counts / len(truth), earlier / training.documents
    chance = hypergeom(len(truth) + training.documents, counts + earlier, len(truth))
    change = np.abs(now - before)
    is_large = (change >= _LEAST_POINTS) | (change >= (_LEAST_FACTOR - 1) * np.minimum(now, before))
    is_sure = 2 * np.minimum(chance.cdf(counts), chance.sf(counts - 1)) < _LEVEL / len(labels)
    shifted = sorted(np.flatnonzero(is_large & is_sure), key=lambda label: -change[label])
    return {labels[n]: {"training": float(before[n]), "here": float(now[n])} for n in shifted}
