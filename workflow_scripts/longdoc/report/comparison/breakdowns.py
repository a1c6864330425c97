"""Quality by label and by document length."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from longdoc.scoring.predictions import Predictions
from longdoc.scoring.sampling import f1_interval
from longdoc.scoring.statistics import Interval

_ALL_UP_TO, _MOST_FREQUENT, _WEAKEST = 30, 15, 10
_FEWEST_TO_JUDGE = 10  # documents of a label, or of a band of lengths
_BANDS = 4


@dataclass(frozen=True)
class Bar:
    name: str
    documents: int
    interval: Interval


def by_label(predictions: Predictions) -> dict[str, list[dict[str, Any]]]:
    """Rows under headings. Of many labels, only the most frequent and the weakest."""
    true, f1 = predictions.true_counts, predictions.by_label["f1"]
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
    columns = predictions.by_label | {"name": np.array(predictions.labels, object)}
    return {
        heading: [{name: column[label] for name, column in columns.items()} for label in part]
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
        bars.append(Bar(name, int(rows.sum()), quality))
    return bars
