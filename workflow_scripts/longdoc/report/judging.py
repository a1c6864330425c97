"""Measures arms on predictions that no fitting or tuning saw, for choosing between them."""

from dataclasses import dataclass

import numpy as np

from longdoc.report.results import Results
from longdoc.scoring.held_out import held_out_scores, is_small, judging_splits
from longdoc.scoring.metrics import decide, macro_f1, micro_f1
from longdoc.scoring.record import read_scores
from longdoc.scoring.sampling import mean_f1_interval
from longdoc.scoring.statistics import Interval, MatchCounts
from longdoc.study.grid import Arm


@dataclass(frozen=True)
class HeldOutQuality:
    """Means over seeds, as fractions."""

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
    is_dev_harder: bool  # whether that is why cross-validation was set aside

    @property
    def basis(self) -> str:
        """To follow a score."""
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
    counts = MatchCounts.of(tuple(seeds), truth, predictions)
    return HeldOutQuality(
        float(np.mean([micro_f1(truth, predicted) for predicted in predictions])),
        float(np.mean([macro_f1(truth, predicted) for predicted in predictions])),
        counts,
        mean_f1_interval(counts, np.concatenate([gold.groups(split) for split in splits])),
        is_untuned,
    )


def interval_on_test(results: Results, arm: Arm) -> Interval:
    """Of the mean micro-F1 over the finished seeds, of which there must be one."""
    gold = results.gold(arm.corpus)
    scores = (read_scores(file, "test", len(gold.labels)) for file in results.finished(arm))
    counts = MatchCounts.of((), gold.matrix("test"), (decide(each, gold.task) for each in scores))
    return mean_f1_interval(counts, gold.groups("test"))


def judged(results: Results, arms: list[Arm]) -> Judged:
    """The arms are of one corpus. All are measured on the same documents."""
    gold = results.gold(arms[0].corpus)
    seeds = {arm: [r["seed"] for r in results.records(arm)] for arm in arms if results.records(arm)}
    cross_validated: dict[Arm, list[int]] = {}
    firsts = []  # the scores of each arm's first cross-validated run
    for arm in seeds if is_small(gold) else ():
        for seed in seeds[arm]:
            if len(scores := _held_out(results, arm, seed, "train", "dev")) == 2:
                if arm not in cross_validated:
                    firsts.append(scores)
                cross_validated.setdefault(arm, []).append(seed)
    has_all = bool(seeds) and len(cross_validated) == len(seeds)
    splits = judging_splits(gold, firsts) if has_all else ["dev"]
    used = cross_validated if "train" in splits else seeds
    return Judged(
        splits,
        sum(gold.counts[split] for split in splits),
        {arm: _quality(results, arm, used[arm], splits) for arm in used},
        is_dev_harder=has_all and "train" not in splits,
    )
