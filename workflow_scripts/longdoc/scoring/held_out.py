"""A run's predictions that no fitting or tuning saw, and which of them to judge it on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from longdoc.scoring.gold import Gold
from longdoc.scoring.metrics import decide
from longdoc.scoring.score_files import read_score_file, write_score_file
from longdoc.scoring.statistics import Interval, MatchCounts, paired_difference
from longdoc.study.paths import Paths

# In a run's folder: what the method gave itself, and what `cross_validate` added.
OWN, CROSS_VALIDATED = "held_out.parquet", "cross_validated.parquet"
# Choosing on a dev set this large gives away only about 0.1 points.
_ENOUGH_DEV = 500
_MOST_TRAIN = 5000


def is_small(gold: Gold) -> bool:
    """Whether the dev set is too small to judge on alone, and cross-validation affordable."""
    return gold.counts["dev"] < _ENOUGH_DEV and gold.counts["train"] <= _MOST_TRAIN


def write_held_out(path: Path, gold: Gold, scores: Mapping[str, np.ndarray]) -> None:
    if scores:
        write_score_file(path, scores, gold.task, {split: gold.ids(split) for split in scores})
    else:
        path.unlink(missing_ok=True)


def held_out_scores(
    paths: Paths,
    corpus: str,
    run: str,
    seed: int | str,
    labels: int,
    splits: Sequence[str] | None = None,
) -> dict[str, np.ndarray]:
    """(documents, labels) for whichever of "train" and "dev" the run has such scores."""
    scores: dict[str, np.ndarray] = {}
    for name in (CROSS_VALIDATED, OWN):
        if (file := paths.run(corpus, run, seed) / name).exists():
            scores |= read_score_file(file, labels, splits)
    return scores


def _micro_f1(gold: Gold, split: str, scores: np.ndarray) -> Interval:
    counts = MatchCounts.of((0,), gold.matrix(split), [decide(scores, gold.task)])
    return paired_difference([(counts, 0.0)])


def is_dev_harder(gold: Gold, held_out: Mapping[str, np.ndarray]) -> bool:
    """Whether a dev set that the user named scores significantly below the folds of train.

    Then the user's splits keep something apart, such as authors or years, that the folds mix.
    """
    if "dev" not in gold.named_splits:
        return False
    train, dev = (_micro_f1(gold, split, held_out[split]) for split in ("train", "dev"))
    chance = math.hypot(train.high - train.estimate, dev.high - dev.estimate)
    return train.estimate - dev.estimate > chance


def judging_splits(gold: Gold, runs: Iterable[Mapping[str, np.ndarray]]) -> list[str]:
    """The splits on which to compare runs that have these held-out scores."""
    if is_small(gold) and all(
        "train" in scores and "dev" in scores and not is_dev_harder(gold, scores) for scores in runs
    ):
        return ["train", "dev"]
    return ["dev"]
