"""The exported model: the predictions that calibrate it, and its copy in `model/`."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from longdoc.base.files import atomic, link_or_copy
from longdoc.base.formats import ASSESSMENT_FILE, MODEL_FILE
from longdoc.base.wording import scored_documents
from longdoc.errors import LongdocError
from longdoc.stats import review
from longdoc.stats.calibration import Calibration, fit_calibration
from longdoc.stats.metrics import THRESHOLD, decide, shifted
from longdoc.stats.review import Coverage, Predictions, Threshold
from longdoc.study import exported, runs
from longdoc.study.corpus import Gold
from longdoc.study.grid import Arm
from longdoc.study.paths import Paths
from longdoc.study.runs import at_tuned_threshold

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
        self.threshold: float = choice.get("threshold", THRESHOLD)
        self.has_own_test_set = "test" in gold.named_splits

    @cached_property
    def held_out(self) -> Scores:
        """The run's out-of-sample scores, by split."""
        labels, record = len(self.gold.labels), self.paths.metrics(*self.run)
        scores = {split: runs.read_scores(record, split, labels) for split in ("dev", "test")}
        scores |= runs.held_out_scores(self.paths, *self.run, labels)
        in_order = {split: scores[split] for split in self.gold.counts if split in scores}
        return at_tuned_threshold(self.gold, in_order, self.threshold)

    @cached_property
    def _representative(self) -> Scores:
        """The held-out scores, without train's folds if those are easier than new documents."""
        is_easier = "train" in self.held_out and runs.is_dev_harder(self.gold, self.held_out)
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
        return review.review_thresholds(
            held_out.truth, held_out.predicted, held_out.probabilities, held_out.groups
        )

    @property
    def take_over(self) -> list[Coverage]:
        check = self.description.predictions if self.has_own_test_set else None
        return review.coverage_at_precisions(self.review_thresholds, check)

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
        if (
            self.is_refitted
            and "test" not in self.splits
            and runs.current_refit(self.paths, *self.run)
        ):
            own = runs.read_scores(self.paths.refit(*self.run), "test", len(self.gold.labels))
            scores["test"] = shifted(own, self.threshold)
            is_own = True
        elif (
            not self.has_own_test_set
            and runs.is_small(self.gold)
            and "train" in self._representative
        ):
            scores, is_own = self._representative, False
        maker = "the run before refitting" if self.is_refitted else "the exported model's run"
        documents = scored_documents({split: len(part) for split, part in scores.items()})
        source = f"From {'the exported model' if is_own else maker}, on {documents}."
        return Description(list(scores), self.predictions(scores), source, is_own)


def export_model(paths: Paths, made_by: Path, assessed: str, model_card: str) -> None:
    """Replace the files of the last export, and carry over those that the user added."""
    source, unchanged = exported.model_of(paths, made_by), exported.unchanged_files(paths.model)
    assert source
    theirs = exported.users_files(paths.model)
    own = (
        unchanged - {*exported.MODEL_CARDS} if source == paths.model else exported.files_in(source)
    )
    # With this checksum, a copy that lacks the assessment fails to load instead of scoring wrongly.
    card = json.loads((source / MODEL_FILE).read_bytes())
    checksum = {ASSESSMENT_FILE: hashlib.sha256(assessed.encode()).hexdigest()}
    card["sha256"] = card.get("sha256", {}) | checksum
    written = {
        MODEL_FILE: json.dumps(card, indent=1, ensure_ascii=False) + "\n",
        ASSESSMENT_FILE: assessed,
    }
    free = [name for name in exported.MODEL_CARDS if name not in {*theirs, *own}]
    written |= dict.fromkeys(free[:1], model_card)
    if exported.is_exported(paths, made_by) and all(
        name in unchanged and (paths.model / name).read_bytes() == text.encode()
        for name, text in written.items()
    ):
        return
    names = sorted({*own, *written})
    if clash := next((name for name in theirs if name in names), None):
        raise LongdocError(
            f"{(paths.model / clash).absolute()} is not as longdoc wrote it, and the recommended "
            "model would replace it. Move it away, or delete it if it is damaged."
        )
    with atomic(paths.model) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            if name in written:
                (scratch / name).write_bytes(written[name].encode())
            else:
                shutil.copy2(source / name, scratch / name)
        exported.write_export_record(scratch, made_by, names)
        for name in theirs:
            file, target = paths.model / name, scratch / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if file.is_symlink():
                target.symlink_to(file.readlink())
            else:
                link_or_copy(file, target)


def training_sentence(gold: Gold, arm: Arm, refit: dict[str, Any] | None) -> str:
    """Describe the exported model's training data, where the run's figures do not show it."""
    if not runs.can_be_refitted(arm.settings.kind):
        return (
            f" The model was trained on the {gold.counts['train']:,} documents of the training set "
            f"alone, since longdoc cannot refit the plug-in method '{arm.settings.method}'."
        )
    if not refit or refit["splits"] == ["train"]:
        return ""
    count = f"{refit['documents']:,}"
    documents = f"all {count} labelled documents"
    if "test" not in refit["splits"]:
        documents = f"the {count} documents of the training and dev sets"
    sentence = f" The exported model was then refitted on {documents}."
    if kept := refit.get("members_not_refitted"):
        sentence += f" Of its members, {len(kept)} stayed as trained on the training set."
    return sentence
