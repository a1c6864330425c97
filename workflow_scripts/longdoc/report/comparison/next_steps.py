"""What would help most, from what was measured."""

from typing import Any

import numpy as np

from longdoc.report.comparison.length import LengthAdvice
from longdoc.report.comparison.predictions import Predictions
from longdoc.report.comparison.wording import counted, duration, percent

_FEW_DOCUMENTS = 20
_LAG = 0.05  # of the rare labels' mean F1 behind the others'
Step = tuple[str, str]  # a heading, and the advice


def _rare_labels(predictions: Predictions, in_train: np.ndarray) -> Step | None:
    present, is_rare = predictions.true_counts > 0, in_train < _FEW_DOCUMENTS
    rare, others = (predictions.label_f1[present & part] for part in (is_rare, ~is_rare))
    if not len(rare) or rare.mean() > (others.mean() if len(others) else 1) - _LAG:
        return None
    against = f", against {percent(others.mean())} on the others" if len(others) else ""
    return (
        "More documents of the rare labels",
        f"Mean F1 is {percent(rare.mean())} on the {counted(len(rare), 'scored label')} with under "
        f"{_FEW_DOCUMENTS} training documents{against}. Label more of them, or merge them.",
    )


def _more_time(schedule: dict[str, Any] | None) -> Step | None:
    left_out = schedule["left_out"] if schedule else []
    if not (minutes := [step["minutes"] for step in left_out if step["minutes"]]):
        return None
    return (
        "More time",
        f"This comparison left out {counted(len(left_out), 'step')}; the cheapest takes about "
        f"{duration(60 * min(minutes))}. Run it again with more `--minutes`: finished work is kept.",
    )


def next_steps(
    predictions: Predictions,
    in_train: np.ndarray,
    length: LengthAdvice | None,
    schedule: dict[str, Any] | None,
) -> list[Step]:
    reading = length and ("How much to read", f"{length.finding} {length.action}")
    steps = [_rare_labels(predictions, in_train), reading, _more_time(schedule)]
    return [step for step in steps if step]
