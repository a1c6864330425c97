"""The methods whose training is more than a loss on logits."""

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from longdoc.methods.linear_svm import fit_weights
from longdoc.methods.settings import Settings
from longdoc.neural.batching import learning_rate
from longdoc.neural.device import start_accelerator
from longdoc.neural.loop import Trainer, predict
from longdoc.neural.masked_lm import Pretraining, held_out_loss, mask, pieces_of
from longdoc.neural.tokens import Tokenized
from support.models import (
    FIRST_WORD,
    VOCABULARY,
    Labelled,
    classifier,
    documents,
    labelled,
    masked_lm,
    trainer,
)


@pytest.mark.parametrize("kind", ["bert", "roberta", "longformer", "modernbert"])
def test_the_masked_lm_loss_equals_stock(kind):
    model, stock = masked_lm(kind)
    pieces = [mask(d.tokens, VOCABULARY, np.random.default_rng(0)) for d in documents([70, 30])]
    expected = 0
    for piece in pieces:
        piece.tokens[piece.tokens == 0] = 1  # stock would take a random [PAD] for padding
        labels = np.full(len(piece.tokens), -100)
        labels[piece.positions] = piece.answers
        output = stock(
            input_ids=torch.tensor(piece.tokens)[None], labels=torch.tensor(labels)[None]
        )
        expected += output.loss * len(piece.positions)
    torch.testing.assert_close(model(pieces), expected)


def test_masking_rates():
    piece = documents([100_000])[0].tokens
    masked = mask(piece, VOCABULARY, np.random.default_rng(0))
    assert np.array_equal(masked.answers, piece[masked.positions - 1])
    assert len(masked.positions) / len(piece) == pytest.approx(0.15, abs=0.005)
    shown = masked.tokens[masked.positions]
    assert np.mean(shown == VOCABULARY.mask) == pytest.approx(0.8, abs=0.01)
    assert np.mean(shown == masked.answers) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("kind", ["roberta", "longformer"])
def test_tapt_lowers_the_held_out_loss(kind):
    rng = np.random.default_rng(0)
    # Each document repeats one word of twenty, so the context gives a masked one away.
    texts = [Tokenized.plain(np.full(60, FIRST_WORD + rng.integers(20))) for _ in range(140)]
    train, held_out = pieces_of(texts[:120], 32), pieces_of(texts[120:], 32)
    settings = Settings.of("truncate", epochs=5, learning_rate=5e-3)
    objective = Pretraining(masked_lm(kind)[0], train, VOCABULARY)
    run = Trainer(objective, settings, 0, start_accelerator("fp32"), 200)
    before = held_out_loss(run, held_out, VOCABULARY)
    run.fit()
    assert held_out_loss(run, held_out, VOCABULARY) < np.log(20) < before


def planted(count, seed):
    """Twelve sentences of noise. One, anywhere, is made of its label's two words."""
    rng = np.random.default_rng(seed)
    tokens, truth = rng.integers(FIRST_WORD + 4, 60, (count, 12, 7)), np.arange(count) % 2
    places = rng.integers(12, size=count)
    tokens[np.arange(count), places] = (
        FIRST_WORD + 2 * truth[:, None] + rng.integers(2, size=(count, 7))
    )
    tokens[:, :, -1] = VOCABULARY.stops[0]
    data = Labelled([Tokenized.plain(row.ravel()) for row in tokens], np.eye(2, dtype=bool)[truth])
    return data, places


def cogltx_trainer(train):
    options = {"max_length": 25, "segment_length": 8, "batch_size": 4, "learning_rate": 3e-3}
    return trainer(classifier("cogltx", "binary", epochs=4, keep_epoch="last", **options), train)


def test_cogltxs_judge_learns_to_find_a_planted_block():
    run, (test, places) = cogltx_trainer(planted(64, 1)[0]), planted(60, 2)

    def share_found():
        model = run.model.eval()
        memories = (
            model.method.recall(model.read(document).sequences) for document in test.documents
        )
        return np.mean([place in memory for place, memory in zip(places, memories, strict=True)])

    run.fit()
    assert share_found() > 0.95  # three blocks of twelve by chance
    assert np.mean(predict(run, test.documents).argmax(1) == test.gold.argmax(1)) > 0.95

    # With the first guess wiped out, intervention alone must mark the planted blocks.
    objective, places = run.objective, planted(64, 1)[1]
    objective.state["relevance"].zero_()
    run.step(np.arange(64), epoch=1)
    assert not objective.state["relevance"].any()
    run.step(np.arange(64), epoch=2)
    relevant = np.array(objective.relevance) >= 1
    assert relevant[np.arange(64), places].mean() > 0.3
    assert relevant.sum() < 1.2 * relevant[np.arange(64), places].sum()


def test_one_documents_memory_is_bounded_by_the_token_budget():
    def saved_bytes(length):
        run, sizes = trainer(classifier("tobert"), labelled([length]), budget=600), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: sizes.append(t.nbytes) or t, lambda t: t
        ):
            run.model([run.model.read(run.objective.train.documents[0])])
        return sum(sizes)

    # 20News's longest post is 68 times as long. Only the layer over the chunks grows with it.
    assert saved_bytes(30_604) < 4 * saved_bytes(450)


def test_parks_longformer_schedule_as_it_ran():
    settings = Settings.of("longformer", schedule="linear_by_epoch", learning_rate=0.005, epochs=20)
    for documents_, peak in ((45_000, 1.7e-5), (10_182, 7.5e-5)):
        steps = -(-documents_ // 16)
        assert learning_rate(settings, steps - 1, steps) == 0
        assert learning_rate(settings, 20 * steps - 1, steps) == pytest.approx(peak, rel=0.01)


def test_mined_negatives_give_the_same_svm_as_all_of_them():
    rng = np.random.default_rng(0)
    gold = rng.random((6000, 2)) < 0.01
    signal = np.repeat(gold, 5, axis=1) * (rng.random((6000, 10)) < 0.5)
    rows = normalize(sparse.hstack([signal, sparse.random(6000, 2000, 0.01, rng=rng)]).tocsr())
    weights = fit_weights(rows, gold, cost=1.0, seed=0)
    for label in range(2):
        expected = LinearSVC(dual=True).fit(rows, gold[:, label]).decision_function(rows)
        np.testing.assert_allclose(
            rows @ weights[:-1, label] + weights[-1, label], expected, atol=0.06
        )
