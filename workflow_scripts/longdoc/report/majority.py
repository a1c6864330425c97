"""Compares a method with the baseline that gives every document the most frequent answer."""

from collections import Counter

import numpy as np

from longdoc.report.judging import Judged
from longdoc.report.results import Results
from longdoc.scoring.gold import Gold
from longdoc.scoring.metrics import micro_f1
from longdoc.scoring.statistics import MatchCounts, paired_difference
from longdoc.study.grid import Arm


def _majority_predictions(gold: Gold, truth: np.ndarray) -> np.ndarray:
    """With several labels a document, "most frequent" has three readings, and the strongest
    counts: the top label, the top set, and the labels that most documents have."""
    train = gold.matrix("train")
    shares = train.mean(0)
    answers = [np.arange(len(shares)) == shares.argmax()]
    if gold.task == "multilabel":
        top_set = Counter(row.tobytes() for row in train).most_common(1)[0][0]
        answers += [np.frombuffer(top_set, bool), shares >= 0.5]
    predictions = [np.broadcast_to(answer, truth.shape) for answer in answers]
    return max(predictions, key=lambda predicted: micro_f1(truth, predicted))


def majority_warning(results: Results, arm: Arm, judged: Judged) -> str | None:
    """None if the arm is clearly better than the baseline, on the documents it was judged on."""
    gold = results.gold(arm.corpus)
    truth = np.concatenate([gold.matrix(split) for split in judged.splits])
    predicted = _majority_predictions(gold, truth)
    baseline = MatchCounts.of((0,), truth, [predicted])
    lead = paired_difference([(judged.quality[arm].counts, baseline)])
    if round(lead.low, 9) > 0:
        return None
    named = (
        "the majority baseline, which always gives the most frequent answer and scores "
        f"{100 * micro_f1(truth, predicted):.1f}% {judged.basis}"
    )
    if round(lead.estimate, 9) <= 0:
        return (
            f"Warning: {arm.label} does no better than {named}. Do not rely on it: check the "
            "labels, or add documents of the rarer ones."
        )
    return (
        f"Warning: {arm.label} is not clearly better than {named} (95% interval of its lead "
        f"{100 * lead.low:+.1f} to {100 * lead.high:+.1f} points). More documents would tell."
    )
