"""`ngram`: its counts and SVMs against scikit-learn's, and what it can read."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from longdoc.base.hashed_words import Batch, runs, term_counts
from longdoc.methods.interface import Split
from longdoc.methods.ngram.stack import Stacking
from longdoc.methods.ngram.view_models import solve
from longdoc.methods.settings import Settings
from longdoc.stats.metrics import decide, micro_f1
from support.words import FILLER, TOPICS, paragraphs


def split(name, texts, gold, groups=None):
    return Split(name, lambda: texts, gold, np.arange(len(texts)) if groups is None else groups)


def fitted(texts, gold, task, groups=None, **settings):
    """The last fifth is the dev set."""
    method = Settings.of("ngram", **settings).new_method(task, list(map(str, range(gold.shape[1]))))
    whole, is_dev = split("all", texts, gold, groups), np.arange(len(texts)) >= 0.8 * len(texts)
    method.fit(whole.part(~is_dev), whole.part(is_dev), 1)
    return method


def topical(count, task, seed=0, labels=3):
    rng = np.random.default_rng(seed)
    gold = np.eye(labels, dtype=bool)[np.arange(count) % labels]
    gold = rng.random(gold.shape) < 0.4 if task == "multilabel" else gold
    return [" ".join(paragraphs(rng, np.flatnonzero(row))) for row in gold], gold


def quality(method, texts, gold):
    return micro_f1(gold, decide(method.scores(texts), method.task))


@given(
    st.lists(st.text("abAé ,\n法", max_size=30), min_size=1, max_size=4), st.sampled_from([1, 2])
)
def test_hashed_counts_are_those_of_the_words(texts, length):
    found = term_counts([runs(*Batch(texts).words, length)], len(texts))
    for row, text in enumerate(texts):
        words = re.findall(r"[abé]+|\S", text.lower())
        expected = Counter(zip(*(words[n:] for n in range(length)), strict=False))
        assert sorted(found[[row]].data) == sorted(expected.values())


def test_the_solver_reaches_liblinears_optimum_and_ignores_held_out_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 8)).astype(np.float32) / 3
    wanted = rows @ rng.normal(size=(8, 2)) + rng.normal(size=(60, 2)) / 2 > 0
    costs = np.float32([[1, 0.5]]) * (np.arange(60) < 45)[:, None]
    _, margins = solve(lambda each: rows @ (rows.T @ each), wanted, costs, 60)
    for column, cost in enumerate((1, 0.5)):
        oracle = LinearSVC(C=cost / 2, fit_intercept=False, tol=1e-9, max_iter=10_000)
        oracle.fit(rows[:45], wanted[:45, column])
        np.testing.assert_allclose(margins[:, column], oracle.decision_function(rows), atol=2e-3)


@pytest.mark.parametrize(("task", "labels"), [("binary", 2), ("multiclass", 3), ("multilabel", 3)])
def test_it_learns_and_a_saved_model_scores_the_same(tmp_path, task, labels):
    method = fitted(*topical(90, task, labels=labels), task)
    texts, gold = topical(40, task, seed=1, labels=labels)
    assert quality(method, texts, gold) > 0.95
    texts += ["", "\ud800 words never seen"]
    method.save(tmp_path)
    loaded = Settings.of("ngram").new_method(task, method.label_names)
    loaded.load(tmp_path)
    np.testing.assert_allclose(loaded.scores(texts), method.scores(texts), atol=1e-5)
    np.testing.assert_allclose(loaded.scores(texts[3:4]), method.scores(texts)[3:4], atol=1e-5)


@pytest.mark.parametrize(
    ("plain", "saved"), [("\n", "\r\n"), ("\n", "\r"), (" ", "\xa0"), (" ", "\u202f")]
)
def test_line_ends_and_no_break_spaces_change_no_score(plain, saved):
    texts, gold = topical(60, "multiclass")
    texts = [text.replace(" ", "\n", 9) for text in texts]
    others = [text.replace(plain, saved) for text in texts]
    method = fitted(texts, gold, "multiclass")
    expected = method.scores(texts)
    np.testing.assert_array_equal(method.scores(others), expected)
    np.testing.assert_allclose(fitted(others, gold, "multiclass").scores(texts), expected)


@pytest.mark.parametrize("first", [0x4E00, 0x0E01, 0x0915], ids=["Chinese", "Thai", "Devanagari"])
def test_it_reads_scripts_without_spaces(first):
    rng, gold = np.random.default_rng(0), np.eye(2, dtype=bool)[np.arange(160) % 2]

    def text(row):
        codes = rng.integers(4, 30, 200)
        at = rng.integers(190)
        codes[at : at + 4] = (0, 1, 2, 3) if row[0] else (3, 2, 1, 0)  # only the order differs
        return "".join(map(chr, first + codes))

    texts = list(map(text, gold))
    assert quality(fitted(texts[:120], gold[:120], "binary"), texts[120:], gold[120:]) > 0.95


def test_it_finds_one_clause_deep_in_a_long_document():
    rng, gold = np.random.default_rng(0), np.eye(2, dtype=bool)[np.arange(130) % 2]

    def text(row):
        words = list(rng.choice(FILLER, 4000))
        words.insert(rng.integers(2000, 3000), " ".join(TOPICS[:3]) * int(row[1]))
        return " ".join(words)

    texts = list(map(text, gold))
    assert quality(fitted(texts[:90], gold[:90], "binary"), texts[90:], gold[90:]) > 0.95


@pytest.mark.parametrize("copies", [1, 4])
def test_held_out_scores_know_nothing_of_random_labels(copies):
    """A view that weights terms by label, or a copy in another fold, would give them away."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(3000, size=80)) for _ in range(300)]
    gold, groups = np.eye(2, dtype=bool)[rng.integers(2, size=300)], np.arange(300).repeat(copies)
    method = fitted([texts[n] for n in groups], gold[groups], "binary", groups)
    scores = method.held_out_scores()["train"]
    assert micro_f1(gold[groups][: len(scores)], decide(scores, "binary")) < 0.6


def test_a_refit_learns_from_documents_that_the_fit_never_had():
    texts, gold = topical(90, "multiclass")
    method, later = fitted(texts, gold, "multiclass"), ["xx yy", "zz ww", "uu vv"] * 5
    assert quality(method, later, gold[:15]) < 0.7
    method.refit(split("all", texts + later, np.vstack([gold, gold[:15]])), 1)
    assert quality(method, later, gold[:15]) == 1


def test_hundreds_of_labels():
    rng, gold = np.random.default_rng(0), np.eye(300, dtype=bool)[np.arange(1800) % 300]
    texts = [" ".join([*rng.choice(FILLER, 10), f"cue{row.argmax()}"]) for row in gold]
    assert (
        quality(fitted(texts[:1500], gold[:1500], "multiclass"), texts[1500:], gold[1500:]) > 0.95
    )


@pytest.mark.parametrize(("labels", "has_offsets"), [(600, False), (6, True)])
def test_a_label_with_few_documents_gets_no_offset_of_its_own(labels, has_offsets):
    rng = np.random.default_rng(0)
    gold = np.eye(labels, dtype=bool)[rng.integers(labels, size=600)]
    margins = [0.1 * gold + rng.normal(0, 0.05, gold.shape) + rng.normal(0, 0.05, labels)]
    stacker = Stacking(margins, gold, np.full(labels, 1 / labels), False).fit(np.ones(600))
    assert (np.ptp(stacker.offsets) > 1e-3) == has_offsets
