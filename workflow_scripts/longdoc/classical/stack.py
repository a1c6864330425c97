"""Linear models on several views of a document, combined by a logistic regression."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from longdoc.classical.folds import fold_numbers, sample_of_groups
from longdoc.classical.stacker import Stacker, Stacking
from longdoc.classical.terms import Documents
from longdoc.classical.view_fitting import MOST_WEIGHTS, Fitted, Svms, ViewFitter
from longdoc.classical.view_model import ViewModel
from longdoc.classical.views import Reading, View, fold_count
from longdoc.host import granted_cores
from longdoc.method import Split

log = logging.getLogger(__name__)
_MOST_TERMS, _FEWEST_TERMS = 600_000, 100_000
_READINGS_AT_ONCE = 2  # each holds its counts in memory
_STACKER_FOLDS = 3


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


def _for_all_labels(margins: np.ndarray, task: str) -> np.ndarray:
    return np.hstack([-margins, margins]) if task == "binary" else margins


def _margins(models: Sequence[ViewModel], texts: Sequence[str], task: str) -> list[np.ndarray]:
    documents = Documents(texts)
    shared = {m.view.reading: m.vocabulary for m in models if m.view.weighting != "passage"}
    counts = {reading: documents.counts(reading, terms) for reading, terms in shared.items()}
    rows = [None if m.view.weighting == "passage" else counts[m.view.reading] for m in models]
    return [
        _for_all_labels(m.margins(documents, r), task) for m, r in zip(models, rows, strict=True)
    ]


@dataclass
class Stack:
    task: str
    models: list[ViewModel]
    stacker: Stacker

    @classmethod
    def fit(
        cls, task: str, views: Sequence[View], train: Split, dev: Split, share: float = 1
    ) -> tuple[Self, dict[str, np.ndarray]]:
        """Also returns, by split, scores that neither the SVMs nor the regression saw.

        The SVMs learn from this `share` of the training set's groups.
        """
        count = fold_count(train.gold.shape[1], len(dev.gold))
        folds = fold_numbers(train.gold, train.groups, max(count, 1))
        count = folds.max() + 1 if folds.max() else 0
        learns_from = folds[:, None] != np.r_[np.arange(count), -1]
        learns_from &= sample_of_groups(train.groups, share)[:, None]
        svms = Svms(_fitted_labels(train.gold, task), learns_from, folds)
        models, out_of_fold = map(list, zip(*_fit_views(views, train.texts, svms), strict=True))

        margins, splits = _margins(models, dev.texts, task), [dev]
        if count:
            pairs = zip(out_of_fold, margins, strict=True)
            margins = [np.vstack([_for_all_labels(own, task), other]) for own, other in pairs]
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
        held_out |= {"train": scores[: len(train.gold)]} if count else {}

        stacker = stacking.fit(importance)
        kept = np.flatnonzero(stacker.weights)
        stacker = Stacker(stacker.weights[kept], stacker.offsets)
        return cls(task, [models[view] for view in kept], stacker), held_out

    def refit(self, documents: Split) -> None:
        """The regression stays as it is."""
        everything, views = np.ones((len(documents.gold), 1), bool), [m.view for m in self.models]
        self.models = []
        svms = Svms(
            _fitted_labels(documents.gold, self.task), everything, np.zeros(len(everything), int)
        )
        self.models = [model for model, _ in _fit_views(views, documents.texts, svms)]

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return np.zeros((0, len(self.stacker.offsets)), np.float32)
        margins = _margins(self.models, texts, self.task)
        return self.stacker.scores(margins, self.task == "multilabel")
