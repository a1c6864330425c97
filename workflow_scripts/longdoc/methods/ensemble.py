"""Combines other methods' finished runs, by a weighted sum of their log-probabilities."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from longdoc.base.files import link_or_copy, read_record, write_record
from longdoc.base.formats import ENSEMBLE_FORMAT
from longdoc.base.limits import Task
from longdoc.methods.interface import CorpusSize, Method, Setting, Split
from longdoc.methods.registry import blaming, checked_scores
from longdoc.methods.saved import load_model, save_model
from longdoc.methods.settings import Settings
from longdoc.stats.metrics import decide, micro_f1

_LEAST_SCORE = 1e-6
_LABELS_FITTED = 64  # for each document, those that the best member ranks highest
# These three apply to weights on standardised inputs.
RIDGE = 0.05
ENTRY_PENALTY = 3.0  # an L1 penalty on all members but the best, which keeps a useless one out
LEAST_WEIGHT = 0.05  # of the best member, so that the scores always rank the labels

_RECORD, _MEMBERS = "ensemble.json", "members"
_FOLDS = 5


def log_scores(scores: np.ndarray, task: Task, kept: int | None = None) -> np.ndarray:
    """Return log-odds if the task is multi-label, and otherwise log-probabilities.

    A run with many labels stores only each document's `kept` best scores and those of 0.5 or
    more. The others get one value, so that stored and fresh scores give the same result.
    """
    scores = np.asarray(scores, np.float32)
    if kept:
        last = np.partition(scores, -kept, axis=1)[:, [-kept]]
        scores = np.where(scores >= np.minimum(last, 0.5), scores, np.where(last < 0.5, last, 0.25))
    scores = np.clip(scores, _LEAST_SCORE, 1 - _LEAST_SCORE)
    return np.log(scores / (1 - scores) if task == "multilabel" else scores)


@dataclass(frozen=True)
class Weights:
    members: np.ndarray  # none is negative
    offsets: np.ndarray  # one for each label

    def scores(self, logs: Sequence[np.ndarray], task: Task) -> np.ndarray:
        """Return the ensemble's scores, given each member's `log_scores`."""
        from scipy import special

        total = self.offsets + sum(w * each for w, each in zip(self.members, logs, strict=True))
        scores = special.expit(total) if task == "multilabel" else special.softmax(total, axis=1)
        return scores.astype(np.float32)


def _quality(gold: np.ndarray, logs: np.ndarray, task: Task) -> float:
    """Return micro-F1 plus macro-F1."""
    predicted = decide(logs, task, threshold=0)
    sizes = gold.sum(0) + predicted.sum(0)
    by_label = 2 * (gold & predicted).sum(0)[sizes > 0] / sizes[sizes > 0]
    return micro_f1(gold, predicted) + by_label.sum() / max(len(by_label), 1)


def _regression(inputs: np.ndarray, gold: np.ndarray, task: Task) -> np.ndarray:
    """Fit a penalised logistic regression, and return a weight for each column of `inputs`."""
    # `inputs` is (documents, labels, columns): the best member, the others, and two terms for
    # the labels' base rates, whose coefficients may have either sign.
    from scipy import optimize, special

    others = inputs.shape[2] - 3
    entry = np.array([0, *[ENTRY_PENALTY] * others, 0, 0])
    flat = inputs.reshape(-1, inputs.shape[2])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total = (flat @ weights).reshape(gold.shape)
        if task == "multilabel":
            normaliser = np.logaddexp(0, total)
        else:
            normaliser = special.logsumexp(total, axis=1, keepdims=True)
        value = normaliser.sum() - total[gold].sum() + (entry + RIDGE / 2 * weights) @ weights
        errors = np.exp(total - normaliser) - gold
        return value, errors.ravel() @ flat + entry + RIDGE * weights

    bounds = [(LEAST_WEIGHT, None), *[(0, None)] * others, (None, None), (None, None)]
    start = np.eye(len(bounds))[0]
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x


def fit_weights(
    logs: Sequence[np.ndarray], gold: np.ndarray, task: Task, frequencies: np.ndarray
) -> Weights:
    """Fit weights to the members' held-out `log_scores`, given the labels' training counts."""
    best = int(np.argmax([_quality(gold, each, task) for each in logs]))
    order = [best, *(member for member in range(len(logs)) if member != best)]
    members, offsets = np.zeros(len(logs)), np.zeros(gold.shape[1])
    base_rates = np.log(frequencies + 1.0)
    base_rates -= base_rates.mean()

    count = min(_LABELS_FITTED, gold.shape[1])
    fitted = np.argpartition(logs[best], -count, axis=1)[:, -count:]
    columns = [np.take_along_axis(logs[member], fitted, axis=1) for member in order]
    inputs = np.stack([*columns, base_rates[fitted], np.ones(fitted.shape)], axis=2)
    gold = np.take_along_axis(gold, fitted, axis=1)
    if task != "multilabel":
        inputs, gold = inputs[gold.any(1)], gold[gold.any(1)]
        inputs -= inputs.mean(1, keepdims=True)  # a softmax sees only differences
    if not len(gold):
        members[best] = 1
        return Weights(members, offsets)
    spread = np.append(np.maximum(inputs[..., :-2].std((0, 1)), 1e-3), [1, 1])
    inputs /= spread

    together = _regression(inputs, gold, task) / spread
    members[order] = together[:-2]
    if np.count_nonzero(members) > 1:
        # Either fit's last two terms say at what probability a sum of 0 lies.
        slope, intercept = together[-2:] - _regression(inputs[..., [0, -2, -1]], gold, task)[-2:]
        offsets = slope * base_rates + intercept
    return Weights(members, offsets)


def cross_fitted_scores(
    logs: Sequence[np.ndarray],
    gold: np.ndarray,
    task: Task,
    frequencies: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """Return each document's scores, from weights that were fitted without its fold."""
    scores = np.zeros(gold.shape, np.float32)
    for fold in np.unique(folds):
        out = folds == fold
        weights = fit_weights([each[~out] for each in logs], gold[~out], task, frequencies)
        scores[out] = weights.scores([each[out] for each in logs], task)
    return scores


@dataclass
class Member:
    run: str
    folder: Path  # of its saved model
    held_out: dict[str, np.ndarray] = field(default_factory=dict)  # by split, for `fit`


class Ensemble(Method):
    combines = can_refit = tunes_threshold = True
    defaults = {"members": None, "weights": "fitted"}
    setting_rules = {
        "members": Setting(
            str | None,
            "The variants to combine, or else methods, joined by `+`, such as `ngram+truncate`. "
            "`null` is all the study's other rows.",
        ),
        "weights": Setting(
            Literal["fitted", "equal"], "`equal` suits too few documents to fit them on."
        ),
    }
    # To be set before `fit`.
    members: list[Member]
    fitted_on: Sequence[str] = ("dev",)
    kept: int | None = None  # the scores that a run stores for a document, if not all

    refitted_members: Sequence[str] = ()  # the names of their runs
    _methods: Mapping[str, Method] = {}  # by run, once it is loaded

    @classmethod
    def fit_seconds(cls, settings: Mapping[str, Any], size: CorpusSize, cores: int) -> float:
        """Estimate the seconds to fit the weights, not counting the members' time."""
        return 1 + size.documents * size.labels * 2e-7

    def _logs(self, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [log_scores(each, self.task, self.kept) for each in scores]

    def combined(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """Combine the scores of each of `members` into the ensemble's scores."""
        return self.weights.scores(self._logs(scores), self.task)

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        """Fit the weights, and drop from `members` those whose weight is 0."""
        from longdoc.stats.folds import fold_numbers

        splits = [split for split in (train, dev) if split.name in self.fitted_on]
        logs = self._logs([np.vstack([m.held_out[s.name] for s in splits]) for m in self.members])
        gold = np.vstack([split.gold for split in splits])
        problem = logs, gold, self.task, train.gold.sum(0)
        folds = fold_numbers(gold, np.concatenate([split.groups for split in splits]), _FOLDS)
        ends = np.cumsum([len(split.gold) for split in splits])
        if self.settings["weights"] == "equal":
            self.weights = Weights(np.full(len(logs), 1 / len(logs)), np.zeros(gold.shape[1]))
            parts = np.split(self.weights.scores(logs, self.task), ends[:-1])
        else:
            self.weights = fit_weights(*problem)
            parts = np.split(cross_fitted_scores(*problem, folds), ends[:-1])
        self._held_out = {split.name: part for split, part in zip(splits, parts, strict=True)}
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

    def refit_record(self) -> dict[str, Any]:
        kept = [member.run for member in self.members if member.run not in self.refitted_members]
        return {"members_not_refitted": kept} | (
            {} if self.refitted_members else {"splits": ["train"]}
        )

    def training_record(self) -> dict[str, Any]:
        selected = {"weights": self._selected, "fitted_on": list(self.fitted_on)}
        return {"selected": selected, "curve": [], "cost": {}}

    def use_folders(self, backbone: Path | None, cache: Path) -> None:
        for method in self._methods.values():
            method.use_folders(None, cache)

    def recall_choices(self, record: Mapping[str, Any]) -> None:
        for member in record["members"]:
            if member["run"] in self._methods:
                self._methods[member["run"]].recall_choices(member)

    def refit(self, documents: Split, seed: int) -> None:
        """Refit the members that allow it. Neural members and the weights stay as they are."""
        self.refitted_members = [
            run for run, method in self._methods.items() if method.can_refit and not method.neural
        ]
        for run in self.refitted_members:
            with blaming(self._settings[run].method):
                self._methods[run].refit(documents, seed)

    def scores_and_truncation(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        """Return the scores, and for each text whether no member read all of it."""
        scores, truncated = [], []
        for run, method in self._methods.items():
            with blaming(name := self._settings[run].method):
                member_scores, cuts = method.scores_and_truncation(texts)
            scores.append(checked_scores(name, member_scores, len(texts), len(self.label_names)))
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
        write_record(folder / _RECORD, ENSEMBLE_FORMAT, content)

    def load(self, folder: Path) -> None:
        record = read_record(folder / _RECORD, ENSEMBLE_FORMAT)
        self.weights = Weights(np.array(record["weights"]), np.array(record["offsets"]))
        self.kept, self.refitted_members = record["scores_kept"], record["refitted"]
        runs = enumerate(record["members"], 1)
        self.members = [Member(run, folder / _MEMBERS / str(number)) for number, run in runs]
        self._methods = methods = dict[str, Method]()
        self._settings: dict[str, Settings] = {}
        for member in self.members:
            # The ensemble's own card has the checksums of its members' files.
            methods[member.run], card = load_model(member.folder, is_checked=True)
            self._settings[member.run] = Settings.of(**card["settings"])
