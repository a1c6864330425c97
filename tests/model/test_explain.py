"""Explanations, on a task whose label is decided by one planted sentence."""

import numpy as np
import pytest

from longdoc.model.explain import explain
from longdoc.neural.loop import predict
from longdoc.neural.tokens import Tokenized
from support.models import Labelled, classifier, fitted_linear, tokenize, trainer
from support.words import FILLER, TOPICS


def planted(count, seed):
    """Texts of 30 sentences, their labels, and where the planted sentence lies."""
    rng, texts, spans = np.random.default_rng(seed), [], []
    for number in range(count):
        sentences = [" ".join(rng.choice(FILLER, 6)) + " ." for _ in range(30)]
        place = rng.integers(30)
        sentences[place] = " ".join([TOPICS[number % 2]] * 6) + " ."
        texts.append(" ".join(sentences))
        start = texts[-1].index(sentences[place])
        spans.append((start, start + len(sentences[place])))
    return texts, np.eye(2, dtype=bool)[np.arange(count) % 2], spans


def scorer(method):
    texts, gold, _ = planted(120, 1)
    # A third kind, with no planted sentence, so that neither label is the default answer.
    texts += [
        " ".join(FILLER[0] if w in TOPICS else w for w in text.split()) for text in texts[:60]
    ]
    gold = np.vstack([gold, np.zeros((60, 2), bool)])
    gold = np.hstack([gold, ~gold.any(1, keepdims=True)])
    if method == "linear":
        return fitted_linear((texts, gold), (texts, gold), "multiclass").scores

    def encoded(texts):
        return [Tokenized.plain(tokenize(text)) for text in texts]

    options = {
        "epochs": 8,
        "patience": None,
        "keep_epoch": "last",
        "batch_size": 8,
        "learning_rate": 3e-3,
        "window": 16,
        "segment_length": 32,
    }
    run = trainer(classifier(method, **options), Labelled(encoded(texts), gold))
    run.fit()
    return lambda texts: predict(run, encoded(texts))


@pytest.mark.parametrize("method", ["linear", "longformer", "hierarchical"])
def test_the_first_passage_is_the_planted_one(method):
    score, (texts, gold, spans) = scorer(method), planted(10, 2)
    for text, label, span in zip(texts, gold.argmax(1), spans, strict=True):
        first = explain(text, [label], score, lambda _: False)[0][0]
        assert (first["start"], first["end"]) == span


def test_text_that_the_model_never_read_explains_nothing():
    text = "Plain words. Cue here. More words. " + "Filler. " * 3 + "Anti cue. Cue again."

    def score(texts):
        return np.array(
            [[0.5 + 0.2 * t[:52].count("Cue") - 0.4 * t[:52].count("Anti")] for t in texts]
        )

    passages = explain(text, [0], score, lambda t: len(t) > 52)[0]
    assert [text[p["start"] : p["end"]] for p in passages] == ["Cue here."]
    assert explain("", [0], score, lambda _: False) == [[]]
