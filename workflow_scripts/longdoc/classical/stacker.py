"""The logistic regression that turns the views' held-out margins into scores (stacking)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

_LABELS_FITTED = 48  # for each document, those that the first view ranks highest
# Penalties on the distance from plain averaging, which is the best guess with few documents.
_RIDGE, _LABEL_RIDGE, _USUAL_TOTAL_WEIGHT = 1.0, 5.0, 3.0
_RARITY = 0.25  # how far a rare label's threshold is lowered, for macro-F1
_FEWEST_FOR_OFFSET = 5  # documents; with fewer, a label's own offset only learns which they were
_HARDER = 2.0  # in standard errors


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
    """The problem, on documents whose margins are held out."""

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
        """Each document's log-loss, and its probabilities."""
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
        """If dev is clearly harder than the folds of train, it counts as much as all of those.

        The folds then share something that new documents will not, such as their authors.
        """
        importance = np.ones(len(is_dev))
        if min(sizes := (is_dev.sum(), (~is_dev).sum())) < 2:
            return importance
        losses, _ = self._losses(self._parameters(importance * ~is_dev))
        error = np.sqrt(losses[is_dev].var() / sizes[0] + losses[~is_dev].var() / sizes[1])
        if losses[is_dev].mean() - losses[~is_dev].mean() > _HARDER * error:
            importance[~is_dev] = min(sizes[0] / sizes[1], 1)
        return importance

    def fit(self, importance: np.ndarray) -> Stacker:
        parameters = self._parameters(importance)
        weights, (slope, intercept), own = np.split(
            parameters, self.inputs.shape[2] + np.array([-2, 0])
        )
        offsets = slope * self.rarity + intercept + own
        if self.is_multilabel:
            # F1 is highest when the threshold is half of it (Lipton et al., 2014).
            _, probabilities = self._losses(parameters)
            threshold = 0.25
            for _ in range(4):
                said = probabilities >= threshold
                hits = importance @ (said & self.gold).sum(1)
                threshold = (hits + 1) / (importance @ (said.sum(1) + self.true_counts) + 3)
            offsets += _RARITY * self.rarity - special.logit(max(threshold, 0.1))
        return Stacker(weights.astype(np.float32), offsets.astype(np.float32))
