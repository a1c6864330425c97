"""Combines the predictions of other methods' finished runs. `jobs.combine` gives it those."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from longdoc.files import link_or_copy, read_record, write_record
from longdoc.method import CorpusSize, Method, Setting, Split
from longdoc.methods.ensemble_weights import Weights, cross_fitted_scores, fit_weights, log_scores
from longdoc.plugins import blaming, checked_scores
from longdoc.saved import load_model, save_model
from longdoc.study.settings import Settings

FORMAT = 1
_RECORD, _MEMBERS = "ensemble.json", "members"
_FOLDS = 5


@dataclass
class Member:
    run: str
    folder: Path  # of its saved model
    held_out: dict[str, np.ndarray] = field(default_factory=dict)  # by split, for `fit`


class Ensemble(Method):
    combines = can_refit = True
    defaults = {"members": None}
    setting_rules = {
        "members": Setting(
            str | None,
            "The variants to combine, or else methods, joined by `+`, such as `ngram+truncate`. "
            "`null` is all the study's other rows.",
        )
    }
    # To be set before `fit`.
    members: list[Member]
    fitted_on: Sequence[str] = ("dev",)
    kept: int | None = None  # the scores that a run stores for a document, if not all

    refitted_members: Sequence[str] = ()  # the names of their runs

    @classmethod
    def fit_seconds(cls, settings: Mapping[str, Any], size: CorpusSize, cores: int) -> float:
        """Without its members' time."""
        return 1 + size.documents * size.labels * 2e-7

    def _logs(self, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [log_scores(each, self.task, self.kept) for each in scores]

    def combined(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """From the scores of each of `members`."""
        return self.weights.scores(self._logs(scores), self.task)

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        """Afterwards, `members` holds only those that have a weight."""
        from longdoc.classical.folds import fold_numbers

        splits = [split for split in (train, dev) if split.name in self.fitted_on]
        logs = self._logs([np.vstack([m.held_out[s.name] for s in splits]) for m in self.members])
        gold = np.vstack([split.gold for split in splits])
        problem = logs, gold, self.task, train.gold.sum(0)
        folds = fold_numbers(gold, np.concatenate([split.groups for split in splits]), _FOLDS)
        ends = np.cumsum([len(split.gold) for split in splits])
        parts = np.split(cross_fitted_scores(*problem, folds), ends[:-1])
        self._held_out = {split.name: part for split, part in zip(splits, parts, strict=True)}

        self.weights = fit_weights(*problem)
        if train not in splits and all(train.name in member.held_out for member in self.members):
            self._held_out[train.name] = self.combined(
                [member.held_out[train.name] for member in self.members]
            )
        weights = self.weights.members
        self._selected = {m.run: float(w) for m, w in zip(self.members, weights, strict=True)}
        self.members = [member for member in self.members if self._selected[member.run]]
        self.weights = Weights(weights[weights > 0], self.weights.offsets)

    def held_out_scores(self) -> dict[str, np.ndarray]:
        return self._held_out

    def training_record(self) -> dict[str, Any]:
        selected = {"weights": self._selected, "fitted_on": list(self.fitted_on)}
        return {"selected": selected, "curve": [], "cost": {}}

    def recall_choices(self, record: Mapping[str, Any]) -> None:
        for member in record["members"]:
            if member["run"] in self._methods:
                self._methods[member["run"]].recall_choices(member)

    def refit(self, documents: Split, seed: int) -> None:
        """A neural member stays as it is, and so do the weights."""
        self.refitted_members = [
            run for run, method in self._methods.items() if method.can_refit and not method.neural
        ]
        for run in self.refitted_members:
            with blaming(self._settings[run].method):
                self._methods[run].refit(documents, seed)

    def scores_and_truncation(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        """A text counts as truncated if no member read all of it."""
        scores, truncated = [], []
        for run, method in self._methods.items():
            with blaming(name := self._settings[run].method):
                given, cuts = method.scores_and_truncation(texts)
            scores.append(checked_scores(name, given, len(texts), len(self.label_names)))
            truncated.append(cuts)
        return self.combined(scores), list(map(all, zip(*truncated, strict=True)))

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self.scores_and_truncation(texts)[0]

    def reads_only_start_of(self, text: str) -> bool:
        return all(method.reads_only_start_of(text) for method in self._methods.values())

    def save(self, folder: Path) -> None:
        for number, member in enumerate(self.members, 1):
            run, place = member.run, folder / _MEMBERS / str(number)
            if run in self.refitted_members:
                method, settings = self._methods[run], self._settings[run]
                save_model(place, method, settings, self.task, self.label_names)
            else:
                shutil.copytree(member.folder, place, copy_function=link_or_copy)
        content = {
            "members": [member.run for member in self.members],
            "refitted": list(self.refitted_members),
            "weights": self.weights.members.tolist(),
            "offsets": self.weights.offsets.tolist(),
            "scores_kept": self.kept,
        }
        write_record(folder / _RECORD, FORMAT, content)

    def load(self, folder: Path) -> None:
        record = read_record(folder / _RECORD, FORMAT)
        self.weights = Weights(np.array(record["weights"]), np.array(record["offsets"]))
        self.kept, self.refitted_members = record["scores_kept"], record["refitted"]
        runs = enumerate(record["members"], 1)
        self.members = [Member(run, folder / _MEMBERS / str(number)) for number, run in runs]
        self._methods: dict[str, Method] = {}
        self._settings: dict[str, Settings] = {}
        for member in self.members:
            # The ensemble's own card has the checksums of its members' files.
            self._methods[member.run], card = load_model(member.folder, is_checked=True)
            self._settings[member.run] = Settings.of(**card["settings"])
