"""What would help most, from what was measured."""

from typing import Any

import numpy as np

from longdoc.report.comparison.exported_model import ExportedModel
from longdoc.report.comparison.length import length_advice
from longdoc.report.comparison.wording import counted, duration, ends, percent
from longdoc.scoring.curves import Curve, read_curve
from longdoc.scoring.predictions import Predictions
from longdoc.scoring.record import read_run

_FEW_DOCUMENTS = 20
_LAG = 0.05  # of the rare labels' mean F1 behind the others'
_SMALL_GAIN = 0.01
Step = tuple[str, str]  # a heading, and the advice


def learning_finding(curve: Curve) -> str:
    half, gain = curve.points[-1].amount, curve.points[-1].loss
    outlook = "Twice as many again would probably add somewhat less than that."
    if gain.low <= 0:
        outlook = (
            "More labels will add little."
            if gain.high < _SMALL_GAIN
            else "Too few documents were scored to tell whether more would help."
        )
    return (
        f"Going from {half:,} to {curve.trained_on:,} training documents added "
        f"{percent(gain.estimate)} points (95% interval {ends(gain)}). {outlook}"
    )


def _rare_labels(predictions: Predictions, in_train: np.ndarray) -> Step | None:
    present, is_rare = predictions.true_counts > 0, in_train < _FEW_DOCUMENTS
    rare, others = (predictions.by_label["f1"][present & part] for part in (is_rare, ~is_rare))
    if not len(rare) or rare.mean() > (others.mean() if len(others) else 1) - _LAG:
        return None
    against = f", against {percent(others.mean())} on the others" if len(others) else ""
    return (
        "More documents of the rare labels",
        f"Mean F1 is {percent(rare.mean())} on the {counted(len(rare), 'scored label')} with under "
        f"{_FEW_DOCUMENTS} training documents{against}. Label more of them, or merge them.",
    )


def more_time(schedule: dict[str, Any] | None) -> list[Step]:
    left_out = schedule["left_out"] if schedule else []
    if not (minutes := [step["minutes"] for step in left_out if "minutes_to_include" in step]):
        return []
    advice = (
        f"{counted(len(minutes), 'step')} did not fit; the cheapest takes about "
        f"{duration(60 * min(minutes))}. Run again with more `--minutes`: finished work is kept."
    )
    return [("More time", advice)]


def _has_used_a_gpu(model: ExportedModel) -> bool:
    records = model.paths.runs(model.gold.corpus).glob("*/seed*/metrics.json")
    return any(not read_run(file)["cost"]["device"].startswith("CPU") for file in records)


def next_steps(model: ExportedModel) -> list[Step]:
    """Those with a measured gain come first, the largest at the top."""
    corpus, gains = model.gold.corpus, []
    learning, length = (read_curve(model.paths.curve(corpus, n)) for n in ("learning", "length"))
    if learning and learning.points:
        step = "More labelled documents", learning_finding(learning)
        gains.append((learning.points[-1].loss.estimate, step))
    if rare := _rare_labels(model.description.predictions, model.gold.matrix("train").sum(0)):
        gains.append((0, rare))
    if length:
        advice, read = length_advice(length), model.settings and model.settings.get("max_length")
        lost = [p.loss.estimate for p in length.points if read and p.amount >= read]
        now = f"reads {read:,} tokens" if read else "already reads whole documents"
        gains.append((next(iter(lost), -1), ("More length", f"The model {now}. {advice.finding}")))
        gpu = "A GPU adds full-size transformers, whose gain only a run can show."
        if not _has_used_a_gpu(model):
            gains.append((-2, ("A GPU", f"{gpu} {advice.action}")))
    return [step for _, step in sorted(gains, key=lambda pair: -pair[0])]
