"""How much of the work a model can take over, at each precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longdoc.report.comparison.wording import as_heading, ends, headline_name, percent
from longdoc.scoring.predictions import Predictions
from longdoc.scoring.review import SHOWN_PRECISIONS, Threshold, decided_alone, threshold_for
from longdoc.scoring.sampling import ratio_interval
from longdoc.scoring.statistics import Interval


@dataclass(frozen=True)
class TakeOver:
    promised: float
    expected_share: float  # 0 if the precision is out of reach
    # On the documents at hand, if the threshold was not chosen on them:
    share: Interval | None = None
    precision: Interval | None = None


def take_over(thresholds: Sequence[Threshold], check: Predictions | None) -> list[TakeOver]:
    rows = []
    for promised in SHOWN_PRECISIONS:
        threshold, share, precision = threshold_for(thresholds, promised), None, None
        if threshold and check:
            alone = decided_alone(check.probabilities, check.predicted, threshold)
            share = ratio_interval(alone, np.ones(len(alone)), check.groups)
            if alone.any():
                counts = check.hits[alone].sum(1), check.predicted[alone].sum(1)
                precision = ratio_interval(*counts, check.groups[alone])
        rows.append(TakeOver(promised, threshold.share if threshold else 0, share, precision))
    return rows


def precision_to_suggest(rows: Sequence[TakeOver]) -> float | None:
    """The highest that is within reach, up to 90%."""
    return max((r.promised for r in rows if r.expected_share and r.promised <= 0.9), default=None)


def decision_lines(predictions: Predictions, rows: Sequence[TakeOver]) -> list[str]:
    """The head of a page, as plain text."""
    names = {"micro_f1": headline_name(predictions.task), "macro_f1": "macro-F1"}
    lines = []
    for key, name in names.items():
        found = predictions.intervals[key]
        lines.append(f"{as_heading(name)}: {percent(found.estimate)}% (95% interval {ends(found)})")
    for row in rows:
        text = f"it can decide about {row.expected_share:.0%} of documents alone"
        if row.share and row.precision:
            text += f" (here {row.share.estimate:.0%}, at {percent(row.precision.estimate)}%)"
        text = text if row.expected_share else "out of reach"
        lines.append(f"At {row.promised:.0%} precision: {text}")
    return lines
