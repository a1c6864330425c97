"""TF-IDF over the whole document, and one linear SVM per label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from longdoc.errors import LongdocError
from longdoc.study.catalog import Task

_MOST_FEATURES = 500_000


def vectorizer(ngrams: int, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(ngram_range=(1, ngrams), sublinear_tf=True, **options)


def fit_features(texts: Sequence[str], ngrams: int) -> tuple[TfidfVectorizer, sparse.csr_matrix]:
    features = vectorizer(ngrams, max_features=_MOST_FEATURES)
    try:
        return features, features.fit_transform(texts)
    except ValueError as error:
        raise LongdocError(
            "no training document holds a word of two or more characters, so `linear` has "
            "nothing to learn from. Check the corpus's text."
        ) from error


def fit_weights(rows: sparse.csr_matrix, gold: np.ndarray, cost: float, seed: int) -> np.ndarray:
    """(features + 1, labels). The last row is the bias."""
    weights = np.zeros((rows.shape[1] + 1, gold.shape[1]), np.float32)
    for label, wanted in enumerate(gold.T):
        if wanted.all() or not wanted.any():
            weights[-1, label] = 10 if wanted.all() else -10
        else:
            svm = LinearSVC(C=cost, dual=True, random_state=seed).fit(rows, wanted)
            weights[:, label] = np.append(svm.coef_[0], svm.intercept_)
    return weights


@dataclass
class Linear:
    task: Task
    features: TfidfVectorizer
    weights: np.ndarray

    def margins(self, rows: sparse.csr_matrix) -> np.ndarray:
        return rows.astype(np.float32) @ self.weights[:-1] + self.weights[-1]

    def scores(self, rows: sparse.csr_matrix) -> np.ndarray:
        """(documents, labels). They rank as the margins do, but are not calibrated."""
        margins = self.margins(rows)
        if self.task == "multiclass":
            return special.softmax(margins, axis=1)
        return special.expit(np.hstack([-margins, margins]) if self.task == "binary" else margins)
