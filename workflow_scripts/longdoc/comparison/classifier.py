"""`longdoc.Classifier`, a scikit-learn estimator that runs a comparison."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from longdoc.base.files import atomic
from longdoc.comparison.api import as_file, method_list
from longdoc.comparison.request import Request
from longdoc.comparison.run import run_comparison
from longdoc.comparison.study import FIRST_METHOD
from longdoc.errors import LongdocError
from longdoc.model.model import load
from longdoc.readers.labels import as_text
from longdoc.study import exported


def _texts(documents: Any) -> list[str]:
    if isinstance(documents, str):
        raise TypeError("give a list of texts, not one text")
    if getattr(documents, "ndim", 1) == 2:
        if documents.shape[1] != 1:
            raise ValueError(f"X has {documents.shape[1]} columns. Give the one with the text.")
        documents = np.asarray(documents, object)[:, 0]
    texts = list(documents)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"text {number} is {type(text).__name__}, and must be str")
    return texts


def _read_files(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in exported.files_in(folder)}


def _write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator over texts. `fit` runs a comparison, and keeps its model.

    By default it fits `ngram` alone, which takes seconds. With `minutes`, it tries whatever fits
    that time. The other arguments are flags of `longdoc compare` too. `y` has a label for each
    text, or is a matrix of 0 and 1 with a column for each label.

    After `fit`, it has `classes_`, and `model_`, which is what `longdoc.load` would return.
    """

    def __init__(
        self,
        methods: str | Sequence[str] | None = None,
        *,
        minutes: float | None = None,
        backbone: str | None = None,
        max_length: int | None = None,
        seeds: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.methods, self.minutes, self.backbone = methods, minutes, backbone
        self.max_length, self.seeds, self.verbose = max_length, seeds, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags

    def _label_cells(self, y: Any) -> list[Any]:
        """Return `y` as label cells. Set `classes_`, and the saved model's names for them."""
        columns = getattr(y, "columns", None)
        if not hasattr(y, "shape") and any(isinstance(each, set | frozenset) for each in y):
            raise ValueError("y holds sets of labels. Pass it through MultiLabelBinarizer first.")
        y = y.toarray() if sparse.issparse(y) else np.asarray(y)
        y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if kind not in ("binary", "multiclass", "multilabel-indicator"):
            raise ValueError(f"Unknown label type: {kind}. Give labels, or a matrix of 0 and 1.")
        self._is_matrix = y.ndim == 2
        self.classes_ = np.arange(y.shape[1]) if self._is_matrix else np.unique(y)
        named = columns if self._is_matrix and columns is not None else self.classes_.tolist()
        self._names = list(map(as_text, named))
        if not all(self._names) or len(set(self._names)) < len(self._names):
            raise ValueError("y has a blank label, or two that differ only in white space")
        if self._is_matrix:
            return [{self._names[label]: 1 for label in np.flatnonzero(row)} for row in y]
        return [self._names[label] for label in np.searchsorted(self.classes_, y)]

    def _keep(self, files: dict[str, bytes]) -> None:
        folder = Path(tempfile.mkdtemp(prefix="longdoc-"))
        _write_files(folder, files)
        self.model_ = load(folder)
        weakref.finalize(self.model_, shutil.rmtree, folder, ignore_errors=True)

    def fit(self, X: Iterable[str], y: Any, groups: Any = None) -> Self:
        """Run a comparison and keep its model. Texts of the same group are held out together."""
        texts, cells = _texts(X), self._label_cells(y)
        check_consistent_length(texts, cells, groups)
        frame = pd.DataFrame({"text": pd.Series(texts, dtype=object), "label": cells})
        corpus = {"text": ["text"], "label": ["label"], "separator": "none"}
        if groups is not None:
            frame["group"], corpus["group"] = list(map(str, groups)), "group"
        is_open = self.minutes is not None or self.backbone
        methods = method_list(self.methods) or (None if is_open else [FIRST_METHOD])
        with tempfile.TemporaryDirectory(prefix="longdoc-") as scratch:
            out, seeds = Path(scratch), self.seeds or (1 if methods else None)
            corpus["path"] = as_file(frame, out, "X")
            flags = self.minutes, methods, self.backbone, self.max_length, seeds
            run_comparison(
                Request(corpus, out, *flags, examples=False, reports=False, verbose=self.verbose)
            )
            self._keep(_read_files(out / "model"))
        return self

    def _by_class(self, X: Iterable[str], field: str) -> np.ndarray:
        """Return `field` for each text and class. A class with no training text gets 0."""
        check_is_fitted(self, "model_")
        column = {name: index for index, name in enumerate(self._names)}
        texts, columns = _texts(X), [column[label] for label in self.model_.labels]
        result = np.zeros((len(texts), len(column)))
        if texts:
            result[:, columns] = np.vstack(
                [getattr(b, field) for b in self.model_._predictor.scored(texts)]
            )
        return result

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """Return probabilities of shape (texts, classes), in the order of `classes_`."""
        scores = self._by_class(X, "scores")
        return scores if self._is_matrix else scores / scores.sum(1, keepdims=True)

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """Return the predicted labels, in the form that `y` had."""
        predicted = self._by_class(X, "predicted")
        return predicted.astype(int) if self._is_matrix else self.classes_[predicted.argmax(1)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model for `longdoc.load` and the command. It replaces only an earlier model."""
        check_is_fitted(self, "model_")
        target = Path(folder).expanduser()
        if target.exists() and (target.is_file() or exported.users_files(target)):
            raise LongdocError(f"{target} holds other files. Choose a new or an empty folder.")
        with atomic(target) as scratch:
            _write_files(scratch, _read_files(self.model_._predictor.folder))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | (
            {"model_": _read_files(self.model_._predictor.folder)} if "model_" in state else {}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self._keep(state["model_"])
