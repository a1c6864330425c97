"""Quality by label and by document length, as rows of bars."""

from dataclasses import dataclass

import numpy as np

from longdoc.report.comparison.predictions import Predictions
from longdoc.scoring.sampling import f1_interval
from longdoc.scoring.statistics import Interval

_ALL_UP_TO, _MOST_FREQUENT, _WEAKEST = 30, 15, 10
_FEWEST_TO_JUDGE = 10  # documents of a label, or of a band of lengths
_BANDS = 4


@dataclass(frozen=True)
class Bar:
    name: str
    documents: int
    value: float
    interval: Interval | None = None


def by_label(predictions: Predictions, labels: list[str]) -> dict[str, list[Bar]]:
    """F1, under headings. Of many labels, only the most frequent and the weakest."""
    true, f1 = predictions.true_counts, predictions.label_f1
    order = np.argsort(-true, kind="stable")[: np.count_nonzero(true)]
    parts = {"Label": order}
    if len(order) > _ALL_UP_TO:
        rest = order[_MOST_FREQUENT:]
        rest = rest[true[rest] >= _FEWEST_TO_JUDGE]
        weakest = rest[np.argsort(f1[rest], kind="stable")[:_WEAKEST]]
        parts = {
            "The most frequent labels": order[:_MOST_FREQUENT],
            f"The weakest others with {_FEWEST_TO_JUDGE} documents or more": weakest,
        }
    return {
        heading: [Bar(labels[n], int(true[n]), float(f1[n])) for n in part]
        for heading, part in parts.items()
        if len(part)
    }


def by_length(predictions: Predictions) -> list[Bar]:
    """Micro-F1 in bands of about equal size. Documents of one length share a band."""
    lengths = predictions.lengths
    count = min(max(len(lengths) // _FEWEST_TO_JUDGE, 1), _BANDS)
    band_of = np.searchsorted(np.quantile(lengths, np.arange(1, count) / count), lengths)
    bars = []
    for rows in (band_of == band for band in np.unique(band_of)):
        quality = f1_interval(
            predictions.truth[rows], predictions.predicted[rows], predictions.groups[rows]
        )
        name = f"{lengths[rows].min():,} to {lengths[rows].max():,}"
        bars.append(Bar(name, int(rows.sum()), quality.estimate, quality))
    return bars
