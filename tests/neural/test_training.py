import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from longdoc.errors import LongdocError
from longdoc.methods.registry import BUILT_IN, method_class
from longdoc.methods.settings import Settings
from longdoc.neural.batching import draw_batches, learning_rate, slice_batch
from longdoc.neural.loop import predict
from longdoc.neural.tokens import Tokenized
from support.models import (
    FIRST_WORD,
    Labelled,
    classifier,
    fitted_linear,
    gradients,
    labelled,
    trainer,
)

SMALL = {"window": 16, "globals": 3, "segment_length": 16, "max_length": 512}
CASES = [(method, {}) for method in BUILT_IN if method_class(method).neural]
CASES += [
    ("longformer", {"head": "lwan", "global_choice": "tfidf"}),
    ("hierarchical", {"head": "lwan", "split": "structure"}),
    ("truncate", {"kind": "modernbert", "head": "pooler"}),
]
each_method = pytest.mark.parametrize(("method", "options"), CASES)
# With an empty document and a one-word one.
LENGTHS = [0, 1, 37, 37, 90, 200, 600]


@each_method
def test_the_same_seed_gives_the_same_predictions(method, options):
    data = labelled(LENGTHS)

    def predictions(seed):
        model = classifier(method, dropout=0.1, epochs=2, batch_size=3, **SMALL | options)
        run = trainer(model, data, seed=seed)
        run.fit()
        return predict(run, data.documents)

    assert np.array_equal(predictions(1), predictions(1))
    assert not np.array_equal(predictions(1), predictions(2))


@each_method
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_gradients_do_not_depend_on_the_token_budget(method, options, task):
    found = []
    for budget in (100_000, 300, 20):
        run = trainer(
            classifier(method, task, **SMALL | options), labelled(LENGTHS, task), budget=budget
        )
        run.backward(run.examples(np.arange(len(LENGTHS)), 0), 0)
        found.append(gradients(run.model))
    assert max(gradient.abs().max() for gradient in found[0].values()) > 1e-3
    assert all(gradient.isfinite().all() for gradient in found[0].values())
    for other in found[1:]:
        torch.testing.assert_close(other, found[0], atol=1e-5, rtol=1e-4)


@each_method
def test_a_prediction_does_not_depend_on_its_batch(method, options):
    data = labelled(LENGTHS)
    run = trainer(classifier(method, dropout=0.1, **SMALL | options), data)
    alone = np.concatenate([predict(run, [document]) for document in data.documents])
    assert np.ptp(alone, axis=0).max() > 1e-3
    np.testing.assert_allclose(predict(run, data.documents), alone, atol=1e-5)


def decided_late(count, seed):
    """The same kind of noise for both labels, but for 20 tokens from position 540."""
    rng = np.random.default_rng(seed)
    tokens, truth = rng.integers(FIRST_WORD + 2, 60, (count, 580)), np.arange(count) % 2
    tokens[:, 540:560] = FIRST_WORD + truth[:, None]
    return Labelled([Tokenized.plain(row) for row in tokens], np.eye(2, dtype=bool)[truth])


@pytest.mark.parametrize(
    ("method", "low", "high"),
    [("truncate", 0.4, 0.6), ("longformer", 0.95, 1), ("hierarchical", 0.95, 1)],
)
def test_only_the_long_methods_learn_a_label_decided_after_token_512(method, low, high):
    options = {"epochs": 4, "batch_size": 8, "learning_rate": 3e-3, "window": 16}
    run = trainer(
        classifier(method, "binary", **options), decided_late(160, 1), decided_late(20, 2)
    )
    run.fit()
    test = decided_late(300, 3)
    assert low <= np.mean(predict(run, test.documents).argmax(1) == test.gold.argmax(1)) <= high


def test_training_stops_early_and_keeps_the_best_epoch():
    data = labelled([5, 6, 7])
    run = trainer(classifier("truncate", epochs=10, patience=2, schedule="constant"), data)
    scripted, seen = iter([0.1, 0.5, 0.5, 0.4, 0.9]), []

    def dev_score(_):
        seen.append(predict(run, data.documents))
        return next(scripted)

    run.objective.dev_score = dev_score
    progress = run.fit()
    assert (progress.best_epoch, len(progress.curve)) == (2, 4)
    assert np.array_equal(predict(run, data.documents), seen[1])
    assert not np.array_equal(seen[1], seen[3])


def test_steps_equal_a_plain_torch_loop():
    data, options = labelled([9, 30, 12, 20]), {"batch_size": 4, "schedule": "constant"}
    run = trainer(classifier("truncate", **options), data, budget=30)
    plain = classifier("truncate", **options)
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-3, weight_decay=0)
    for _ in range(3):
        run.step(np.arange(4), 0)
        optimizer.zero_grad()
        logits = plain([plain.read(document) for document in data.documents])
        torch.nn.functional.cross_entropy(logits, torch.tensor(data.gold.argmax(1))).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        optimizer.step()
    inputs = [plain.read(document) for document in data.documents]
    torch.testing.assert_close(run.model(inputs), plain(inputs), atol=1e-4, rtol=1e-4)


def test_a_non_finite_loss_stops_the_run():
    run = trainer(classifier("truncate"), labelled([5, 6]))
    torch.nn.init.constant_(run.model.head[-1].weight, torch.nan)
    with pytest.raises(LongdocError, match="loss is not finite at step 1"):
        run.fit()


@each_method
def test_mixed_precision_stays_close_to_fp32(method, options):
    model, data = classifier(method, **SMALL | options), labelled(LENGTHS)
    inputs = [model.read(document) for document in data.documents[:-1]]
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model.scores(inputs)
    mixed[:, 0].sum().backward()
    assert all(gradient.isfinite().all() for gradient in gradients(model).values())
    torch.testing.assert_close(mixed, model.scores(inputs), atol=0.02, rtol=0)


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 80), st.integers(1, 3))
def test_slices_hold_each_document_once_within_the_budget(sizes, budget, ranks):
    parts = [part for rank in range(ranks) for part in slice_batch(sizes, budget, rank, ranks)]
    assert sorted(index for part in parts for index in part) == list(range(len(sizes)))
    assert all(len(part) == 1 or sum(sizes[i] for i in part) <= budget for part in parts)


def test_each_epoch_draws_every_document_once_in_a_new_order():
    first, second = (np.concatenate(draw_batches(50, 16, 1, epoch)) for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(50))
    assert list(first) != list(second)


def test_the_linear_schedule_equals_transformers():
    from transformers import get_linear_schedule_with_warmup

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=2e-5)
    factor = get_linear_schedule_with_warmup(optimizer, 30, 300).lr_lambdas[0]
    ours = [learning_rate(Settings.of("truncate"), step, 10) for step in range(300)]
    assert ours == pytest.approx([2e-5 * factor(step) for step in range(300)])


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_linear_reads_the_whole_document(task):
    def split(seed):
        gold = labelled([0] * 60, task, seed).gold
        tails = (" ".join(f"topic{label}" for label in np.flatnonzero(row)) for row in gold)
        return ["filler " * 600 + tail for tail in tails], gold

    model = fitted_linear(split(1), split(2), task)
    trials = model.trials
    texts, gold = split(3)
    scores = model.scores([*texts, ""])[:-1]
    said = scores >= 0.5 if task == "multilabel" else scores == scores.max(1, keepdims=True)
    assert np.array_equal(said, gold)
    assert max(trial["dev"] for trial in trials) == 1
