"""`longdoc.Classifier` as scikit-learn uses it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import longdoc
from longdoc.errors import LongdocError
from support.words import paragraphs


def texts_about(topics, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(paragraphs(rng, np.atleast_1d(topic))) for topic in topics]


@pytest.mark.parametrize(
    "classes", [[2, 10, 33], ["a, b", "c|d", "NA"], [False, True]], ids=["numbers", "text", "truth"]
)
def test_labels_come_back_as_they_were_given(classes):
    topics = np.arange(60) % len(classes)
    model = longdoc.Classifier().fit(texts_about(topics), [classes[n] for n in topics])
    new = texts_about(range(len(classes)), seed=1)
    assert model.classes_.tolist() == sorted(classes)
    assert model.predict(new).tolist() == classes
    probabilities = model.predict_proba(new)
    assert model.classes_[probabilities.argmax(1)].tolist() == classes
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_a_matrix_of_labels_and_a_model_that_is_pickled_or_saved(tmp_path):
    gold = pd.DataFrame(np.random.default_rng(0).random((90, 3)) < 0.4, columns=["z", "y", "x"])
    texts = texts_about(map(np.flatnonzero, gold.to_numpy()))
    model = longdoc.Classifier().fit(pd.Series(texts), gold.astype(int))
    new = texts_about([[0, 2], [1]], seed=1)
    assert model.predict(new).tolist() == [[1, 0, 1], [0, 1, 0]]
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(new), model.predict_proba(new))
    model.save(tmp_path / "model")
    assert sorted(longdoc.load(tmp_path / "model").predict(new)[0]["labels"]) == ["x", "z"]
    with pytest.raises(LongdocError, match="holds other files"):
        model.save(tmp_path)


def test_cross_validation(capsys):
    topics = np.arange(60) % 2
    model = clone(longdoc.Classifier("linear"))
    assert cross_val_score(model, texts_about(topics), topics, cv=2, scoring="roc_auc").min() > 0.95
    assert capsys.readouterr().out == ""


def test_misuse():
    with pytest.raises(NotFittedError):
        longdoc.Classifier().predict(["ba"])
    with pytest.raises(TypeError, match="text 2 is float"):
        longdoc.Classifier().fit(["ba", np.nan], [0, 1])
    with pytest.raises(LongdocError, match="unknown name 'ngrams'"):
        longdoc.Classifier("ngrams").fit(["ba", "de"], [0, 1])
