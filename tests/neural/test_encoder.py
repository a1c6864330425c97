"""The packed encoder against transformers' own forward pass."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from longdoc.neural.dense import dropout
from longdoc.neural.encoder import Encoder
from longdoc.neural.pretrained import as_bigbird, as_longformer
from support.models import documents, gradients, tiny_transformer

lengths = st.lists(st.integers(1, 150), min_size=1, max_size=4)


def stock_states(model, sequences, global_positions):
    """One document at a time, so that there is no batch to depend on."""
    states = []
    for sequence, positions in zip(sequences, global_positions, strict=True):
        inputs = {"input_ids": torch.tensor(sequence)[None]}
        if model.config.model_type == "longformer":
            marked = np.isin(np.arange(len(sequence)), positions)
            inputs["global_attention_mask"] = torch.tensor(marked).long()[None]
        states.append(model(**inputs).last_hidden_state[0])
    return states


@pytest.mark.parametrize("kind", ["bert", "roberta", "longformer", "modernbert"])
@given(lengths=lengths, first_only=st.booleans(), count=st.integers(0, 3))
def test_outputs_and_gradients_equal_stock(kind, lengths, first_only, count):
    torch.manual_seed(0)
    model = tiny_transformer(kind)
    sequences = [document.tokens for document in documents(lengths)]
    positions = [np.arange(0, length, 41)[:count] for length in lengths]
    encoder, stock = Encoder(model), stock_states(model, sequences, positions)
    if first_only:
        ours, stock = encoder.first_states(sequences, positions), [states[:1] for states in stock]
    else:
        ours = encoder.states(sequences, positions)
    weights, found = torch.randn_like(ours) / len(ours), []
    for states in (ours, torch.cat(stock)):
        model.zero_grad()
        (states * weights).sum().backward()
        found.append({"states": states, **gradients(model)})
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_converted_model_equals_its_source_within_the_window(kind):
    source = tiny_transformer(kind)
    longformer = as_longformer(source, max_length=1200, window=64)
    tokens = torch.tensor(documents([30])[0].tokens)[None]
    first = (torch.arange(30) == 0).long()[None]
    torch.testing.assert_close(
        longformer(tokens, global_attention_mask=first).last_hidden_state,
        source(tokens).last_hidden_state,
    )
    table = longformer.embeddings.position_embeddings.weight[1:]
    assert len(table) == 1200
    assert torch.equal(table[512:1024], table[:512])
    attention = longformer.encoder.layer[0].attention.self
    assert attention.key.weight.data_ptr() != attention.key_global.weight.data_ptr()


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_converted_bigbird_equals_its_source_on_a_short_text(kind):
    source = tiny_transformer(kind)
    bigbird = as_bigbird(source, max_length=1000).eval()
    tokens = torch.tensor(documents([30])[0].tokens)[None]
    long = torch.tensor(documents([1000])[0].tokens)[None]
    assert bigbird(long).last_hidden_state.shape[1] == 1000
    torch.testing.assert_close(bigbird(tokens).to_tuple(), source(tokens).to_tuple()[:2])


def test_a_new_window_reaches_every_layer_of_a_longformer():
    source = tiny_transformer("longformer")
    changed = as_longformer(source, max_length=1024, window=6)
    layers = changed.encoder.layer
    assert [layer.attention.self.one_sided_attn_window_size for layer in layers] == [3, 3]
    name = "encoder.layer.1.attention.self.query_global.weight"
    assert torch.equal(changed.state_dict()[name], source.state_dict()[name])


def test_dropout_drops_at_its_rate_and_uses_one_mask_both_ways():
    torch.manual_seed(0)
    ones = torch.ones(1000, 1001, requires_grad=True)
    dropped = dropout(ones, 0.1)
    dropped.sum().backward()
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.002)
    assert dropped.mean().item() == pytest.approx(1, abs=0.002)
    assert torch.equal(ones.grad, dropped)
    assert not torch.equal(dropout(ones, 0.1), dropped)
