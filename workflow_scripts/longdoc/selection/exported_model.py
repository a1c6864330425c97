"""The exported model, and the held-out predictions that calibrate and describe it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from longdoc.base.wording import scored_documents
from longdoc.stats.calibration import Calibration, fit_calibration
from longdoc.stats.metrics import decide
from longdoc.stats.predictions import Predictions
from longdoc.stats.review import Coverage, Threshold, coverage_at_precisions, review_thresholds
from longdoc.study.corpus import Gold
from longdoc.study.runs import current_refit, held_out_scores, is_dev_harder, is_small, read_scores

Scores = dict[str, np.ndarray]  # by split, as the method gave them


@dataclass(frozen=True)
class Description:
    splits: list[str]
    predictions: Predictions
    source: str  # a sentence: which model made them, and on which documents
    is_of_exported_model: bool


class ExportedModel:
    """The model in `model/`. `choice` is the content of `recommendation.json`."""

    def __init__(self, gold: Gold, choice: dict[str, Any]) -> None:
        self.gold, self.paths = gold, gold.project.paths
        self.name: str = choice["setting"]
        self.run = gold.corpus, choice["run"], choice["seed"]
        self.settings = gold.project.runs.get(self.run[:2])
        self.reason = choice["reason"].removeprefix(f"Use {self.name}. ")
        self.splits: list[str] = choice.get("trained_on", ["train"])
        self.documents: int = choice.get("documents", gold.counts["train"])
        self.is_refitted: bool = choice.get("refitted", False)
        self.has_own_test_set = "test" in gold.named_splits

    @cached_property
    def held_out(self) -> Scores:
        """The run's out-of-sample scores, by split."""
        labels, record = len(self.gold.labels), self.paths.metrics(*self.run)
        scores = {split: read_scores(record, split, labels) for split in ("dev", "test")}
        scores |= held_out_scores(self.paths, *self.run, labels)
        return {split: scores[split] for split in self.gold.counts if split in scores}

    @cached_property
    def _representative(self) -> Scores:
        """The held-out scores, without train's folds if those are easier than new documents."""
        is_easier = "train" in self.held_out and is_dev_harder(self.gold, self.held_out)
        return {s: each for s, each in self.held_out.items() if s != "train" or not is_easier}

    @cached_property
    def _for_calibrating(self) -> Scores:
        kept_out = "test" if self.has_own_test_set else None
        return {split: each for split, each in self._representative.items() if split != kept_out}

    @cached_property
    def calibration(self) -> Calibration:
        gold, scores = self.gold, self._for_calibrating
        truth, counts = np.vstack(list(map(gold.matrix, scores))), gold.matrix("train").sum(0)
        return fit_calibration(np.vstack(list(scores.values())), truth, gold.task, counts)

    def predictions(self, scores: Scores) -> Predictions:
        gold, raw = self.gold, np.vstack(list(scores.values()))
        return Predictions(
            gold.task,
            gold.labels,
            [id_ for split in scores for id_ in gold.ids(split)],
            np.vstack(list(map(gold.matrix, scores))),
            decide(raw, gold.task),
            self.calibration.of_stored(raw),
            np.concatenate(list(map(gold.groups, scores))),
            np.concatenate(list(map(gold.lengths, scores))),
        )

    @cached_property
    def review_thresholds(self) -> list[Threshold]:
        held_out = self.predictions(self._for_calibrating)
        return review_thresholds(
            held_out.truth, held_out.predicted, held_out.probabilities, held_out.groups
        )

    @property
    def take_over(self) -> list[Coverage]:
        check = self.description.predictions if self.has_own_test_set else None
        return coverage_at_precisions(self.review_thresholds, check)

    @property
    def calibrated_on(self) -> int:
        return sum(map(len, self._for_calibrating.values()))

    @cached_property
    def description(self) -> Description:
        """The predictions that the model's quality is reported on.

        They are the model's own on a test set that the user named. Otherwise they are its run's
        on the test set, pooled in a small corpus with the other held-out ones.
        """
        scores = {"test": self.held_out["test"]}
        is_own = not self.is_refitted
        if self.is_refitted and "test" not in self.splits and current_refit(self.paths, *self.run):
            scores["test"] = read_scores(self.paths.refit(*self.run), "test", len(self.gold.labels))
            is_own = True
        elif not self.has_own_test_set and is_small(self.gold) and "train" in self._representative:
            scores, is_own = self._representative, False
        maker = "the run before refitting" if self.is_refitted else "the exported model's run"
        documents = scored_documents({split: len(part) for split, part in scores.items()})
        source = f"From {'the exported model' if is_own else maker}, on {documents}."
        return Description(list(scores), self.predictions(scores), source, is_own)
