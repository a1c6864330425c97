"""Combines the views' models by a logistic regression (stacking), and saves the result."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse, special

from longdoc.base.files import read_record, write_record
from longdoc.base.formats import NGRAM_FORMAT, WEIGHTS_FILE
from longdoc.base.host import granted_cores
from longdoc.methods.interface import Split
from longdoc.methods.ngram.terms import Documents, TermIndex
from longdoc.methods.ngram.view_models import MOST_WEIGHTS, Fitted, Svms, ViewFitter, ViewModel
from longdoc.methods.ngram.views import Reading, View, fold_count
from longdoc.stats.folds import fold_numbers, sample_of_groups

log = logging.getLogger(__name__)
_LABELS_FITTED = 48  # for each document, those that the first view ranks highest
# Penalties on the distance from plain averaging, which is the best guess with few documents.
_RIDGE, _LABEL_RIDGE, _USUAL_TOTAL_WEIGHT = 1.0, 5.0, 3.0
_RARITY = 0.25  # how far a rare label's threshold is lowered, for macro-F1
_FEWEST_FOR_OFFSET = 5  # documents; with fewer, a label's own offset only learns which they were
_HARDER_BY = 2.0  # standard errors by which dev's loss must exceed train's to count as harder
_STACKER_FOLDS = 3

_MOST_TERMS, _FEWEST_TERMS = 600_000, 100_000
_READINGS_AT_ONCE = 2  # each holds its counts in memory

_VIEWS = "views.json"
_MATRICES, _VECTORS = ("weights", "squared_scales"), ("bias", "floor")
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Stacker:
    weights: np.ndarray  # for each view
    offsets: np.ndarray  # for each label

    def scores(self, margins: Sequence[np.ndarray], is_multilabel: bool) -> np.ndarray:
        total = np.broadcast_to(self.offsets, margins[0].shape).copy()
        for weight, each in zip(self.weights, margins, strict=True):
            total += weight * each
        return special.expit(total) if is_multilabel else special.softmax(total, axis=1)


class Stacking:
    """The regression that fits a `Stacker`, on documents whose margins are held out."""

    def __init__(
        self,
        margins: Sequence[np.ndarray],
        gold: np.ndarray,
        shares: np.ndarray,
        is_multilabel: bool,
    ) -> None:
        """`shares` is each label's share of the training documents."""
        count, self.is_multilabel = min(_LABELS_FITTED, gold.shape[1]), is_multilabel
        self.labels = np.argpartition(margins[0], -count, axis=1)[:, -count:]
        self.rarity = np.average(np.log(shares), weights=shares) - np.log(shares)
        columns = [np.take_along_axis(each, self.labels, axis=1) for each in margins]
        self.inputs = np.stack([*columns, self.rarity[self.labels], np.ones(self.labels.shape)], 2)
        self.gold, self.true_counts = np.take_along_axis(gold, self.labels, axis=1), gold.sum(1)
        self.usable = self.gold.any(1) | is_multilabel
        self.has_offset = shares * len(gold) >= _FEWEST_FOR_OFFSET

    def _losses(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each document's log-loss, and its probabilities."""
        shared, own = np.split(parameters, [self.inputs.shape[2]])
        total = self.inputs @ shared + own[self.labels]
        if self.is_multilabel:
            normaliser = np.logaddexp(0, total)
        else:
            normaliser = special.logsumexp(total, axis=1, keepdims=True)
        return normaliser.sum(1) - (total * self.gold).sum(1), np.exp(total - normaliser)

    def _parameters(self, importance: np.ndarray) -> np.ndarray:
        from scipy import optimize

        views, labels = self.inputs.shape[2] - 2, len(self.rarity)
        usual = np.r_[np.full(views, _USUAL_TOTAL_WEIGHT / views), np.zeros(2 + labels)]
        ridge = np.r_[np.full(views + 2, _RIDGE), np.full(labels, _LABEL_RIDGE)]
        importance = importance * self.usable

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            losses, probabilities = self._losses(parameters)
            errors = ((probabilities - self.gold) * importance[:, None]).ravel()
            own = np.bincount(self.labels.ravel(), errors, labels) * self.has_offset
            gradient = np.r_[errors @ self.inputs.reshape(-1, views + 2), own]
            pull = ridge * (parameters - usual)
            return importance @ losses + pull @ (parameters - usual) / 2, gradient + pull

        # Held-out margins of a tiny corpus run against the labels, and must not flip the model.
        bounds = [(0.1, None), *[(0, None)] * (views - 1), *[(None, None)] * (2 + labels)]
        options = {"maxiter": 60, "ftol": 1e-6}
        return optimize.minimize(loss, usual, jac=True, bounds=bounds, options=options).x

    def importance(self, is_dev: np.ndarray) -> np.ndarray:
        """Return each document's weight in the regression.

        If dev is clearly harder than the folds of train, it counts as much as all of them.
        The folds then share something that new documents will not, such as their authors.
        """
        importance = np.ones(len(is_dev))
        if min(sizes := (is_dev.sum(), (~is_dev).sum())) < 2:
            return importance
        losses, _ = self._losses(self._parameters(importance * ~is_dev))
        error = np.sqrt(losses[is_dev].var() / sizes[0] + losses[~is_dev].var() / sizes[1])
        if losses[is_dev].mean() - losses[~is_dev].mean() > _HARDER_BY * error:
            importance[~is_dev] = min(sizes[0] / sizes[1], 1)
        return importance

    def fit(self, importance: np.ndarray) -> Stacker:
        parameters = self._parameters(importance)
        weights, (slope, intercept), own = np.split(
            parameters, self.inputs.shape[2] + np.array([-2, 0])
        )
        offsets = slope * self.rarity + intercept + own
        if self.is_multilabel:
            # F1 is highest when the threshold is half of that F1 (Lipton et al., 2014).
            _, probabilities = self._losses(parameters)
            threshold = 0.25
            for _ in range(4):
                predicted = probabilities >= threshold
                hits = importance @ (predicted & self.gold).sum(1)
                threshold = (hits + 1) / (importance @ (predicted.sum(1) + self.true_counts) + 3)
            offsets += _RARITY * self.rarity - special.logit(max(threshold, 0.1))
        return Stacker(weights.astype(np.float32), offsets.astype(np.float32))


def _fit_views(views: Sequence[View], texts: Sequence[str], svms: Svms) -> list[Fitted]:
    documents, cores = Documents(texts), granted_cores()
    most = min(max(MOST_WEIGHTS // svms.gold.shape[1], _FEWEST_TERMS), _MOST_TERMS)
    fitted: dict[View, Fitted] = {}

    def fit_reading(reading: Reading) -> None:
        fitter = ViewFitter(documents, *documents.frequent_terms(reading, most), svms, solvers)
        for view in (view for view in views if view.reading == reading):
            fitted[view] = fitter.fit(view)
            log.info("%d of %d views fitted", len(fitted), len(views))

    readings = sorted(dict.fromkeys(v.reading for v in views), key=lambda r: -r.fewest_documents)
    solvers, readers = ThreadPoolExecutor(cores), ThreadPoolExecutor(min(cores, _READINGS_AT_ONCE))
    try:
        list(readers.map(fit_reading, readings))
    finally:  # so that an interruption does not wait for the work still queued
        for pool in (readers, solvers):
            pool.shutdown(wait=False, cancel_futures=True)
    return [fitted[view] for view in views]


def _fitted_labels(gold: np.ndarray, task: str) -> np.ndarray:
    return gold[:, 1:] if task == "binary" else gold


def for_all_labels(margins: np.ndarray, task: str) -> np.ndarray:
    return np.hstack([-margins, margins]) if task == "binary" else margins


def _margins(models: Sequence[ViewModel], texts: Sequence[str], task: str) -> list[np.ndarray]:
    documents = Documents(texts)
    shared = {m.view.reading: m.vocabulary for m in models if m.view.weighting != "passage"}
    counts = {reading: documents.counts(reading, terms) for reading, terms in shared.items()}
    rows = [None if m.view.weighting == "passage" else counts[m.view.reading] for m in models]
    return [
        for_all_labels(m.margins(documents, r), task) for m, r in zip(models, rows, strict=True)
    ]


def folded_svms(task: str, train: Split, dev: Split, share: float = 1) -> Svms:
    """Return the SVMs to fit on this `share` of the training set's groups, with any folds."""
    count = fold_count(train.gold.shape[1], len(dev.gold))
    folds = fold_numbers(train.gold, train.groups, max(count, 1))
    learns_from = folds[:, None] != np.r_[np.arange(folds.max() + 1 if folds.max() else 0), -1]
    learns_from &= sample_of_groups(train.groups, share)[:, None]
    return Svms(_fitted_labels(train.gold, task), learns_from, folds)


def unfolded_svms(task: str, gold: np.ndarray) -> Svms:
    return Svms(_fitted_labels(gold, task), np.ones((len(gold), 1), bool), np.zeros(len(gold), int))


def fit_stacker(
    task: str,
    svms: Svms,
    out_of_fold: Sequence[np.ndarray],
    margins: Sequence[np.ndarray],
    train: Split,
    dev: Split,
) -> tuple[Stacker, dict[str, np.ndarray]]:
    """Fit it to each view's margins on train's folds and on dev. Return held-out scores too."""
    splits, has_folds = [dev], svms.model_of.any()
    if has_folds:
        pairs = zip(out_of_fold, margins, strict=True)
        margins = [np.vstack([for_all_labels(own, task), other]) for own, other in pairs]
        splits = [train, dev]
    gold, is_multilabel = np.vstack([split.gold for split in splits]), task == "multilabel"
    shares = (train.gold.sum(0) + 0.5) / (len(train.gold) + 1)
    stacking = Stacking(margins, gold, shares, is_multilabel)
    importance = stacking.importance(np.arange(len(gold)) >= len(gold) - len(dev.gold))

    scores = np.empty(gold.shape, np.float32)
    folds = fold_numbers(gold, np.concatenate([s.groups for s in splits]), _STACKER_FOLDS)
    for rows in (folds == fold for fold in np.unique(folds)):
        stacker = stacking.fit(importance * ~rows)
        scores[rows] = stacker.scores([each[rows] for each in margins], is_multilabel)
    held_out = {"dev": scores[-len(dev.gold) :]}
    held_out |= {"train": scores[: len(train.gold)]} if has_folds else {}
    return stacking.fit(importance), held_out


@dataclass
class Stack:
    task: str
    models: list[ViewModel]
    stacker: Stacker

    @classmethod
    def fit(
        cls, task: str, views: Sequence[View], train: Split, dev: Split, share: float = 1
    ) -> tuple[Self, dict[str, np.ndarray]]:
        """Return the fitted stack and, by split, scores that no SVM or regression was fitted on.

        The SVMs learn from this `share` of the training set's groups.
        """
        svms = folded_svms(task, train, dev, share)
        models, out_of_fold = map(list, zip(*_fit_views(views, train.texts, svms), strict=True))

        margins = _margins(models, dev.texts, task)
        stacker, held_out = fit_stacker(task, svms, out_of_fold, margins, train, dev)
        kept = np.flatnonzero(stacker.weights)
        stacker = Stacker(stacker.weights[kept], stacker.offsets)
        return cls(task, [models[view] for view in kept], stacker), held_out

    def refit(self, documents: Split) -> None:
        """Refit the views' SVMs on `documents`. The regression stays as it is."""
        views, svms = [m.view for m in self.models], unfolded_svms(self.task, documents.gold)
        self.models = []
        self.models = [model for model, _ in _fit_views(views, documents.texts, svms)]

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return np.zeros((0, len(self.stacker.offsets)), np.float32)
        margins = _margins(self.models, texts, self.task)
        return self.stacker.scores(margins, self.task == "multilabel")


def save_stack(stack: Stack, folder: Path) -> None:
    arrays = {"weights": stack.stacker.weights, "offsets": stack.stacker.offsets}
    for number, model in enumerate(stack.models):
        arrays[f"{number}.buckets"] = model.vocabulary.buckets
        for name in (*_MATRICES, *_VECTORS):
            key, value = f"{number}.{name}", getattr(model, name)
            if sparse.issparse(value):
                arrays |= {f"{key}.{part}": getattr(value, part) for part in _SPARSE_PARTS}
            elif value is not None:
                arrays[key] = value.astype(np.float16 if name in _MATRICES else np.float32)
    save_file(
        {key: np.ascontiguousarray(each) for key, each in arrays.items()}, folder / WEIGHTS_FILE
    )
    write_record(folder / _VIEWS, NGRAM_FORMAT, {"views": [asdict(m.view) for m in stack.models]})


def _view(stored: dict[str, Any]) -> View:
    reading: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in stored["reading"].items()}
    return View(stored["name"], stored["weighting"], Reading(**reading))


def load_stack(folder: Path, task: str) -> Stack:
    views = map(_view, read_record(folder / _VIEWS, NGRAM_FORMAT)["views"])
    arrays, models = load_file(folder / WEIGHTS_FILE), []
    for number, view in enumerate(views):
        vocabulary = TermIndex(arrays[f"{number}.buckets"])
        fields: dict[str, Any] = {}
        for name in (*_MATRICES, *_VECTORS):
            if (key := f"{number}.{name}") in arrays:
                fields[name] = arrays.pop(key).astype(np.float32)
            elif f"{key}.data" in arrays:
                parts = tuple(arrays[f"{key}.{part}"] for part in _SPARSE_PARTS)
                shape = len(vocabulary), len(arrays[f"{number}.bias"])
                fields[name] = sparse.csr_array(parts, shape)
                fields[name].check_format()
        models.append(ViewModel(view, vocabulary, **fields))
    return Stack(task, models, Stacker(arrays["weights"], arrays["offsets"]))
