"""TF-IDF over the whole document, and one linear SVM per label."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer

from longdoc.errors import LongdocError
from longdoc.files import write_text
from longdoc.models.saved import WEIGHTS
from longdoc.study.catalog import Task
from longdoc.text import UNSPACED

# A word of two or more characters, or one character of a script that is written without spaces.
_WORD = rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[\u0900-\u0963]){{2,}}"
_TERMS = "terms.json"
_MOST_FEATURES = 500_000
_MOST_WEIGHTS = 200_000_000  # features times labels: 0.8 GB


def vectorizer(ngrams: int, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(
        ngram_range=(1, ngrams), sublinear_tf=True, token_pattern=_WORD, **options
    )


def fit_features(
    texts: Sequence[str], ngrams: int, labels: int
) -> tuple[TfidfVectorizer, sparse.csr_matrix]:
    features = vectorizer(ngrams, max_features=min(_MOST_FEATURES, _MOST_WEIGHTS // labels))
    try:
        return features, features.fit_transform(texts)
    except ValueError as error:
        raise LongdocError(
            "no training document holds a word of two or more characters, so `linear` has "
            "nothing to learn from. Check the corpus's text."
        ) from error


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

    def save(self, folder: Path) -> None:
        write_text(folder / _TERMS, json.dumps(self.features.get_feature_names_out().tolist()))
        save_file({"idf": self.features.idf_, "weights": self.weights}, folder / WEIGHTS)

    @classmethod
    def load(cls, folder: Path, task: Task, ngrams: int) -> "Linear":
        arrays = load_file(folder / WEIGHTS)
        features = vectorizer(ngrams, vocabulary=json.loads((folder / _TERMS).read_bytes()))
        features.idf_ = arrays["idf"]
        return cls(task, features, arrays["weights"])
