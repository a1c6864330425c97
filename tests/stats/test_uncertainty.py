"""Probabilities, intervals and review thresholds, on invented predictions whose truth is known."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score

import longdoc
from longdoc.stats.calibration import calibration_error, fit_calibration, reliability
from longdoc.stats.intervals import (
    MatchCounts,
    f1_interval,
    least_ratio,
    macro_f1_interval,
    paired_difference,
    ratio_interval,
)
from longdoc.stats.metrics import decide
from longdoc.stats.review import decided_alone, review_thresholds, threshold_for


def drawn(rng, count, task="multiclass", labels=4):
    """True log-odds, and labels drawn from them."""
    logits = 2 * rng.normal(size=(count, labels))
    if task == "multilabel":
        return logits, rng.random(logits.shape) < special.expit(logits)
    return logits, np.eye(labels, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("factor", [0.1, 2])
def test_calibration_recovers_the_true_probabilities(task, factor):
    logits, gold = drawn(np.random.default_rng(0), 6000, task)
    link = special.expit if task == "multilabel" else lambda x: special.softmax(x, axis=1)
    scores = link(factor * logits)
    found = fit_calibration(scores, gold, task, gold.sum(0)).probabilities(scores)
    assert np.abs(found - link(logits)).mean() < 0.015 < np.abs(scores - link(logits)).mean()


def test_calibration_keeps_each_decision():
    logits, gold = drawn(np.random.default_rng(0), 500, "multilabel")
    scores = special.expit(logits - [2, 1, 0, -1])
    calibration = fit_calibration(scores, gold, "multilabel", gold.sum(0))
    said = calibration.probabilities(scores) >= calibration.thresholds
    assert (said == decide(scores, "multilabel")).all()


def test_calibration_error_is_scikit_learns():
    logits, gold = drawn(np.random.default_rng(0), 500, "multilabel")
    scores = special.expit(logits / 3)
    right, said = calibration_curve(gold.ravel(), scores.ravel(), n_bins=10, strategy="quantile")
    found = calibration_error(reliability(gold, scores, "multilabel"))
    assert found == pytest.approx(np.abs(right - said).mean())


@pytest.mark.parametrize("right", [0, 700, 1000])
def test_single_documents_get_wilsons_interval(right):
    found = ratio_interval(np.arange(1000) < right, np.ones(1000), np.arange(1000))
    oracle = stats.binomtest(right, 1000).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(oracle), abs=2e-4)


def test_the_one_sided_bound_is_clopper_and_pearsons():
    oracle = stats.binomtest(45, 50, alternative="greater").proportion_ci(0.95).low
    found = least_ratio(np.arange(50) < 45, np.ones(50), np.arange(50), 0.95)
    assert found == pytest.approx(oracle)


@pytest.mark.parametrize(
    ("interval", "average"), [(f1_interval, "micro"), (macro_f1_interval, "macro")]
)
def test_copies_in_one_group_do_not_narrow_an_interval(interval, average):
    logits, gold = drawn(np.random.default_rng(0), 80, "multilabel")
    rows = np.arange(80).repeat(5)
    once = interval(gold, logits > 0, np.arange(80))
    copied = interval(gold[rows], logits[rows] > 0, rows)
    assert once.estimate == pytest.approx(f1_score(gold, logits > 0, average=average))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_intervals_cover_the_truth_at_70_documents(task):
    rng = np.random.default_rng(0)
    logits, gold = drawn(rng, 140_000, task)
    said = decide(special.expit(logits), task)
    truth = f1_score(gold, said, average="micro")
    samples = np.arange(len(gold)).reshape(-1, 70)
    found = [f1_interval(gold[rows], said[rows], rows) for rows in samples]
    assert 0.93 < np.mean([each.low <= truth <= each.high for each in found]) < 0.975


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_a_promised_precision_is_kept_nine_times_in_ten(task):
    rng = np.random.default_rng(0)
    logits, gold = drawn(rng, 30_000, task)
    scores = special.expit(logits) if task == "multilabel" else special.softmax(logits, axis=1)
    said, kept, shares = decide(scores, task), [], []
    for rows in np.arange(len(gold)).reshape(-1, 500):
        thresholds = review_thresholds(gold[rows], said[rows], scores[rows], rows)
        alone = decided_alone(scores, said, threshold_for(thresholds, 0.85))
        kept.append((gold & said)[alone].sum() >= 0.85 * said[alone].sum())
        shares.append(alone.mean())
    assert np.mean(kept) >= 0.9
    assert np.mean(shares) > 0.25


def test_a_few_documents_that_are_all_right_promise_little():
    gold = np.eye(2, dtype=bool)[np.arange(10) % 2]
    thresholds = review_thresholds(gold, gold, gold * 0.98 + 0.01, np.arange(10))
    assert threshold_for(thresholds, 0.7) and not threshold_for(thresholds, 0.8)


def test_score_takes_the_task_and_warns_without_it():
    gold = np.eye(3, dtype=bool)
    scores = 0.3 + 0.1 * gold
    assert longdoc.score(gold, scores, task="multiclass")["micro_f1"] == 1
    with pytest.warns(UserWarning, match="task='multiclass'"):
        assert longdoc.score(gold, scores)["micro_f1"] == 0


def test_a_coin_that_is_flipped_for_each_group_seldom_looks_better_than_the_majority():
    rng, groups, wins = np.random.default_rng(0), np.repeat(np.arange(20), 20), 0
    for _ in range(400):
        truth, coin = (np.eye(2, dtype=bool)[rng.integers(2, size=20)][groups] for _ in range(2))
        first = np.broadcast_to([True, False], truth.shape)
        sides = tuple(MatchCounts.of_one(truth, each, groups) for each in (coin, first))
        wins += paired_difference([sides]).low > 0
    assert wins <= 0.025 * 400
