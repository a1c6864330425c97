"""Each family of backbones, batched, against transformers' forward pass on one text at a time."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from longdoc.errors import LongdocError
from longdoc.methods.settings import Settings
from longdoc.neural.encoder import Encoder, set_token_budget, similar_lengths
from longdoc.neural.masked_lm import MaskedLM, mask
from longdoc.neural.packing import Packing
from longdoc.neural.pretrained import as_bigbird, as_longformer
from support.models import VOCABULARY, documents, gradients, tiny_config

PACKED = ["distilbert", "xlm-roberta", "modernbert"]
PADDED = ["electra", "deberta-v2", "mpnet"]
RAGGED = [70, 3, 64, 64, 1, 33, 61]
_OWN = {
    "distilbert": {"hidden_dim": 64, "attention_dropout": 0.0},
    "electra": {"embedding_size": 16},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "convbert": {"embedding_size": 32},
}


def build(kind, auto=transformers.AutoModel, **changes):
    torch.manual_seed(0)
    config = tiny_config(kind, **_OWN.get(kind, {}) | changes)
    config.dropout = 0.0
    return auto.from_config(config)


def sequences_of(lengths):
    return [document.tokens for document in documents(lengths)]


def one_at_a_time(model, sequences):
    return [model(input_ids=torch.tensor(s)[None]).last_hidden_state[0] for s in sequences]


def assert_equals_stock(model, read, budget=10_000):
    encoder, sequences = Encoder(model), sequences_of(RAGGED)
    set_token_budget(encoder, budget, short_of_memory=True)
    stock = one_at_a_time(model, sequences)
    # The methods mark [CLS] as global whatever the backbone. Only a Longformer may heed that.
    marked, rows = [np.zeros(1, int)] * len(sequences), np.arange(1, sum(RAGGED), 7)
    if read == "first":
        pair = encoder.first_states(sequences, marked), torch.stack([s[0] for s in stock])
    elif read == "some":
        pair = encoder.states(sequences, marked, rows), torch.cat(stock)[rows]
    else:
        pair = encoder.states(sequences, marked), torch.cat(stock)
    weights, found = torch.randn_like(pair[0]) / len(pair[0]), []
    for states in pair:
        model.zero_grad()
        (states * weights).sum().backward()
        found.append({"states": states, **gradients(model)})
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("read", ["first", "some", "all"])
@pytest.mark.parametrize("kind", PACKED + PADDED)
def test_states_and_gradients_equal_stock(kind, read):
    assert_equals_stock(build(kind), read)


@pytest.mark.parametrize("kind", ["fnet", "convbert"])
def test_a_model_that_padding_would_change_gets_none(kind):
    assert_equals_stock(build(kind), "all")


@pytest.mark.parametrize("read", ["first", "all"])
@pytest.mark.parametrize("layers", [3, 4], ids=["ends local", "ends global"])
def test_modernbert_with_the_gpus_kernel_and_recomputed_layers(monkeypatch, layers, read):
    monkeypatch.setattr(Packing, "is_on_accelerator", True)
    biases = {"attention_bias": True, "mlp_bias": True, "norm_bias": True}
    assert_equals_stock(build("modernbert", num_hidden_layers=layers, **biases), read, budget=50)


@pytest.mark.parametrize("kind", [*PACKED, "electra", "mpnet"])
def test_bf16_is_finite_and_near_fp32(kind):
    model, sequences = build(kind), sequences_of(RAGGED)
    with torch.autocast("cpu", torch.bfloat16):
        found = Encoder(model).first_states(sequences)
    found[:, 0].sum().backward()
    assert all(gradient.isfinite().all() for gradient in gradients(model).values())
    expected = torch.stack([states[0] for states in one_at_a_time(model, sequences)])
    torch.testing.assert_close(found.float(), expected, atol=0.1, rtol=0)


@pytest.mark.parametrize(
    ("kind", "key"),
    [("distilbert", key) for key in ("dropout", "attention_dropout")]
    + [("modernbert", f"{part}_dropout") for part in ("embedding", "attention", "mlp")],
)
def test_each_dropout_acts_in_training_only(kind, key):
    config, sequences = build(kind).config, sequences_of(RAGGED)
    setattr(config, key, 0.3)
    encoder = Encoder(transformers.AutoModel.from_config(config))
    for training in (True, False):
        first, second = (encoder.train(training).first_states(sequences) for _ in range(2))
        assert torch.equal(first, second) != training


def count_passes(transformer):
    passes = []
    transformer.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    return passes


@pytest.mark.parametrize(
    ("kind", "method"),
    [(k, m) for k in ["bert", *PACKED, "electra"] for m in ("truncate", "hierarchical", "tobert")]
    + [("distilbert", "longformer"), ("xlm-roberta", "longformer")],
)
def test_documents_of_eight_lengths_take_one_forward_pass(kind, method):
    settings = Settings.of(method, **({} if method == "tobert" else {"max_length": 256}))
    network = settings.new_method("binary", ["a", "b"]).assemble(build(kind), VOCABULARY)
    passes = count_passes(network.encoder.transformer)
    assert network([network.read(each) for each in documents(range(50, 58))]).shape == (8, 1)
    assert len(passes) == 1


@given(st.lists(st.integers(1, 512), min_size=1, max_size=40))
def test_padding_stays_small(lengths):
    batches = similar_lengths(lengths)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    padded = sum(len(batch) * max(lengths[index] for index in batch) for batch in batches)
    assert padded <= 1.15 * sum(lengths) + 1e-6


def masked_pieces():
    rng = np.random.default_rng(0)
    pieces = [mask(tokens, VOCABULARY, rng) for tokens in sequences_of([70, 66, 61])]
    for piece in pieces:
        piece.tokens[piece.tokens < 2] = 2  # stock would take a random [PAD] for padding
    return pieces


@pytest.mark.parametrize("kind", PACKED + PADDED)
def test_tapt_takes_one_pass_and_has_stocks_loss(kind):
    stock, pieces, expected = build(kind, transformers.AutoModelForMaskedLM), masked_pieces(), 0
    for piece in pieces:
        logits = stock(input_ids=torch.tensor(piece.tokens)[None]).logits[0, piece.positions]
        answers = torch.tensor(piece.answers).long()
        expected += torch.nn.functional.cross_entropy(logits, answers, reduction="sum")
    passes = count_passes(stock)
    torch.testing.assert_close(MaskedLM(stock.base_model, stock)(pieces), expected)
    assert len(passes) == 1


@pytest.mark.parametrize("with_head", [True, False])
@pytest.mark.parametrize(
    ("kind", "method"), [("bert", "truncate"), ("distilbert", "longformer"), ("mpnet", "truncate")]
)
def test_tapt_starts_a_tied_head_where_there_is_none(tmp_path, caplog, kind, method, with_head):
    auto = transformers.AutoModelForMaskedLM if with_head else transformers.AutoModel
    build(kind, auto).save_pretrained(tmp_path)
    model = Settings.of(method).new_method("binary", ["a", "b"]).masked_lm(tmp_path)
    assert model.head_is_new == ("has no masked-LM head" in caplog.text) == (not with_head)
    embeddings = model.encoder.transformer.get_input_embeddings().weight
    assert any(parameter is embeddings for parameter in model.head.parameters())
    model(masked_pieces()).backward()
    assert all(gradient.isfinite().all() for gradient in gradients(model).values())


def test_a_checkpoint_that_lacks_a_layer_is_still_refused(tmp_path):
    model = build("bert")
    model.config.num_hidden_layers += 1
    model.save_pretrained(tmp_path)
    with pytest.raises(LongdocError, match="lacks 16 of the weights"):
        Settings.of("truncate").new_method("binary", ["a", "b"]).masked_lm(tmp_path)


def test_a_converted_distilbert_equals_its_source_on_a_short_text():
    source, sequences = build("distilbert"), sequences_of([30])
    for converted in (as_longformer(source, 1200, window=64), as_bigbird(source, 1000)):
        torch.testing.assert_close(
            one_at_a_time(converted.eval(), sequences), one_at_a_time(source, sequences)
        )
