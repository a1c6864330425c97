"""Measures arms on predictions that no fitting or tuning saw, and against the majority answer."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from longdoc.stats.intervals import Interval, MatchCounts, mean_f1_interval, paired_difference
from longdoc.stats.metrics import decide, macro_f1, micro_f1
from longdoc.study.corpus import Gold
from longdoc.study.grid import Arm
from longdoc.study.results import Results, match_counts
from longdoc.study.runs import held_out_scores, is_small, judging_splits, read_scores


@dataclass(frozen=True)
class HeldOutQuality:
    """An arm's held-out scores: means over seeds, as fractions."""

    micro_f1: float  # which is accuracy, if each document has one label
    macro_f1: float
    counts: MatchCounts
    interval: Interval  # of micro-F1, over documents or their groups
    is_untuned: bool  # False if a run's ordinary dev scores stand in


@dataclass(frozen=True)
class Judged:
    splits: list[str]
    documents: int
    quality: dict[Arm, HeldOutQuality]  # of the arms that have a finished run
    is_dev_harder: bool  # True if cross-validation was set aside because dev is harder

    @property
    def basis(self) -> str:
        """A phrase to follow a score, such as "on the dev set of 200 documents"."""
        if "train" in self.splits:
            return f"in cross-validation on {self.documents:,} documents"
        return f"on the dev set of {self.documents:,} documents"


def _held_out(results: Results, arm: Arm, seed: int, *splits: str) -> dict[str, np.ndarray]:
    labels = len(results.gold(arm.corpus).labels)
    paths = results.project.paths
    return held_out_scores(paths, arm.corpus, arm.settings.name, seed, labels, splits)


def _quality(results: Results, arm: Arm, seeds: list[int], splits: list[str]) -> HeldOutQuality:
    gold, is_untuned, predictions = results.gold(arm.corpus), True, []
    for seed in seeds:
        scores = _held_out(results, arm, seed, *splits)
        if "dev" not in scores:
            record = results.project.paths.metrics(arm.corpus, arm.settings.name, seed)
            scores["dev"], is_untuned = read_scores(record, "dev", len(gold.labels)), False
        predictions.append(np.concatenate([decide(scores[split], gold.task) for split in splits]))
    truth = np.concatenate([gold.matrix(split) for split in splits])
    groups = np.concatenate([gold.groups(split) for split in splits])
    counts = MatchCounts.of(tuple(seeds), truth, predictions, groups)
    return HeldOutQuality(
        float(np.mean([micro_f1(truth, predicted) for predicted in predictions])),
        float(np.mean([macro_f1(truth, predicted) for predicted in predictions])),
        counts,
        mean_f1_interval(counts),
        is_untuned,
    )


def interval_on_test(results: Results, arm: Arm) -> Interval:
    """Return the mean test micro-F1 with its interval. At least one seed must have finished."""
    return mean_f1_interval(match_counts(results, arm, "test"))


def judged(results: Results, arms: list[Arm]) -> Judged:
    """Measure the arms, which must share one corpus, on the same held-out documents."""
    gold = results.gold(arms[0].corpus)
    seeds = {arm: [r["seed"] for r in results.records(arm)] for arm in arms if results.records(arm)}
    cross_validated: dict[Arm, list[int]] = {}
    first_scores = []  # the scores of each arm's first cross-validated run
    for arm in seeds if is_small(gold) else ():
        for seed in seeds[arm]:
            if len(scores := _held_out(results, arm, seed, "train", "dev")) == 2:
                if arm not in cross_validated:
                    first_scores.append(scores)
                cross_validated.setdefault(arm, []).append(seed)
    has_all = bool(seeds) and len(cross_validated) == len(seeds)
    splits = judging_splits(gold, first_scores) if has_all else ["dev"]
    used = cross_validated if "train" in splits else seeds
    return Judged(
        splits,
        sum(gold.counts[split] for split in splits),
        {arm: _quality(results, arm, used[arm], splits) for arm in used},
        is_dev_harder=has_all and "train" not in splits,
    )


def _majority_predictions(gold: Gold, truth: np.ndarray) -> np.ndarray:
    """Return the predictions of always giving the training set's most frequent answer."""
    train = gold.matrix("train")
    shares = train.mean(0)
    answers = [np.arange(len(shares)) == shares.argmax()]
    if gold.task == "multilabel":
        # Use the best of: the top label, the top label set, and the labels of most documents.
        top_set = Counter(row.tobytes() for row in train).most_common(1)[0][0]
        answers += [np.frombuffer(top_set, bool), shares >= 0.5]
    predictions = [np.broadcast_to(answer, truth.shape) for answer in answers]
    return max(predictions, key=lambda predicted: micro_f1(truth, predicted))


def majority_warning(results: Results, arm: Arm, judged: Judged) -> str | None:
    """Return a warning unless the arm clearly beats the majority baseline where it was judged."""
    gold = results.gold(arm.corpus)
    truth = np.concatenate([gold.matrix(split) for split in judged.splits])
    predicted = _majority_predictions(gold, truth)
    counts = judged.quality[arm].counts
    lead = paired_difference([(counts, MatchCounts.of_one(truth, predicted, counts.groups))])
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
