import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import longdoc
from longdoc.stats.metrics import best_threshold, evaluate

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(4, 40), st.integers(2, 12), st.sampled_from([1, 6]))
def test_multilabel_metrics_equal_scikit_learns(seed, rows, labels, digits):
    rng = np.random.default_rng(seed)
    gold, scores = rng.random((rows, labels)) < 0.2, rng.random((rows, labels)).round(digits)
    gold[0, 0], gold[1, 0] = True, False
    scores[:, -1] *= rng.integers(2)  # a label that may be neither true nor predicted
    said = scores >= 0.5
    seen = np.flatnonzero(gold.any(0) | said.any(0))
    ranked = np.flatnonzero(gold.any(0) & ~gold.all(0))
    precision, recall, *_ = sk.precision_recall_fscore_support(
        gold, said, average="macro", zero_division=0
    )
    expected = {
        "accuracy": sk.accuracy_score(gold, said),
        "micro_f1": sk.f1_score(gold, said, average="micro"),
        "macro_f1": sk.f1_score(gold, said, labels=seen, average="macro", zero_division=0),
        "macro_f1_harmonic": 2 * precision * recall / (precision + recall or 1),
        "micro_auc": sk.roc_auc_score(gold, scores, average="micro"),
        "macro_auc": np.mean([sk.roc_auc_score(gold[:, j], scores[:, j]) for j in ranked]),
    }
    found = evaluate(gold, scores, "multilabel")
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert longdoc.score(gold.astype(int).tolist(), scores)["macro_f1"] == found["macro_f1"]


@given(seeds, st.sampled_from([2, 7]))
def test_single_label_metrics_equal_scikit_learns(seed, labels):
    rng = np.random.default_rng(seed)
    truth = np.append(np.arange(labels), rng.integers(labels, size=20))
    scores = rng.dirichlet(np.ones(labels), len(truth))
    task = "binary" if labels == 2 else "multiclass"
    found = evaluate(np.eye(labels, dtype=bool)[truth], scores, task)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(truth, scores.argmax(1)))
    assert found["micro_f1"] == pytest.approx(found["accuracy"])
    assert found["macro_f1"] == pytest.approx(sk.f1_score(truth, scores.argmax(1), average="macro"))
    ranking = scores[:, 1] if labels == 2 else scores
    assert found["macro_auc"] == pytest.approx(sk.roc_auc_score(truth, ranking, multi_class="ovr"))
    if labels > 5:
        assert found["p_at_5"] == pytest.approx(sk.top_k_accuracy_score(truth, scores, k=5) / 5)


def test_precision_at_5_by_hand():
    gold = [[1, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 0]]
    scores = [[0.9, 0.8, 0.7, 0.6, 0.5, 0.1], [0.9, 0.8, 0.7, 0.6, 0.2, 0.2]]
    assert longdoc.score(gold, scores)["p_at_5"] == pytest.approx((2 / 5 + 0.5 / 5) / 2)
    assert longdoc.score([[1, 1]], [[0.1, 0.9]])["p_at_5"] == pytest.approx(2 / 5)


@pytest.mark.parametrize(
    ("gold", "scores", "cause"),
    [([1, 0], [1, 0], "shape"), ([[2]], [[1]], "0 and 1"), ([[1]], [[np.nan]], "NaN")],
)
def test_score_refuses_bad_arrays(gold, scores, cause):
    with pytest.raises(ValueError, match=cause):
        longdoc.score(gold, scores)


@given(seeds, st.sampled_from(["binary", "multilabel"]))
def test_no_threshold_beats_the_tuned_one(seed, task):
    rng = np.random.default_rng(seed)
    gold = rng.random(30) < 0.3
    scores = (rng.normal(size=30) + gold).round(1)

    def quality(threshold):
        said = scores >= threshold
        return (
            np.mean(said == gold)
            if task == "binary"
            else 2 * sum(said & gold) / (sum(said) + sum(gold) or 1)
        )

    best = max(map(quality, [*scores, np.inf]))
    assert quality(best_threshold(gold, scores, task, 0.0)) == pytest.approx(best)
