"""longdoc's attention against transformers', and its dropout against plain arithmetic."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

import longdoc
from longdoc.diagnostics.bench.contenders import Read, products, visible_pairs
from longdoc.neural.attention import batched_attention
from longdoc.neural.dense import _OneDnnLinear, dense, onednn_is_faster
from longdoc.neural.packing import Packing
from longdoc.neural.tiled_attention import tiled_attention
from support.models import FIRST_WORD, VOCABULARY, gradients, tiny_config, tiny_transformer

KERNELS = [tiled_attention, batched_attention]


@st.composite
def batches(draw):
    lengths = draw(st.lists(st.integers(1, 300), min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    padding = draw(st.sampled_from(["right", "right", "left", "scattered"]))
    mask = {"right": mask, "left": mask[:, ::-1], "scattered": rng.permuted(mask, axis=1)}[padding]
    shares = [draw(st.sampled_from([0, 0.01, 0.2, 1])) for _ in lengths]
    inputs = {
        "input_ids": rng.integers(FIRST_WORD, VOCABULARY.size, mask.shape) * mask,
        "attention_mask": mask,
        "global_attention_mask": rng.random(mask.shape) < np.array(shares)[:, None],
    }
    return {name: torch.tensor(array.astype(int)) for name, array in inputs.items()}


def outputs_and_gradients(model, inputs):
    output = model(**inputs)
    states = output.last_hidden_state
    weights = torch.randn(states.shape, generator=torch.Generator().manual_seed(0))
    ((states * weights).sum() / states[..., 0].numel() + output.pooler_output.mean()).backward()
    return {"states": states, "pooled": output.pooler_output, **gradients(model)}


@pytest.mark.parametrize("kernel", KERNELS)
@given(inputs=batches(), windows=st.lists(st.sampled_from([4, 8, 32, 256]), min_size=2, max_size=2))
def test_outputs_and_gradients_equal_stock(monkeypatch, kernel, inputs, windows):
    monkeypatch.setattr(Packing, "is_on_accelerator", kernel is batched_attention)
    torch.manual_seed(0)
    stock = tiny_transformer("longformer", attention_window=windows)
    fast = longdoc.fast_longformer(copy.deepcopy(stock))
    found, expected = (outputs_and_gradients(model, inputs) for model in (fast, stock))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("head", ["SequenceClassification", "MaskedLM", "QuestionAnswering"])
def test_any_head_and_checkpoints_both_ways(tmp_path, head):
    kind = getattr(transformers, f"LongformerFor{head}")
    stock = kind(tiny_config("longformer")).eval()
    fast = copy.deepcopy(stock)
    assert longdoc.fast_longformer(fast) is fast
    fast.load_state_dict(stock.state_dict())
    fast.save_pretrained(tmp_path)
    tokens = torch.randint(FIRST_WORD, 50, (2, 70))
    tokens[1, 40:] = 0
    inputs = {"attention_mask": (tokens != 0).long(), "output_hidden_states": True}
    inputs["global_attention_mask"] = (torch.arange(70) < 2).long().expand(2, -1)
    for model in (fast, kind.from_pretrained(tmp_path)):
        for extra in ({}, {"output_attentions": True}, {"return_dict": False}):
            torch.testing.assert_close(
                model(tokens, **inputs, **extra)[:],
                stock(tokens, **inputs, **extra)[:],
                atol=1e-4,
                rtol=1e-4,
            )


def test_another_model_is_refused():
    with pytest.raises(TypeError, match="BertModel is not a transformers Longformer"):
        longdoc.fast_longformer(tiny_transformer("bert"))


def test_gradient_checkpointing_replays_the_same_dropout():
    plain = longdoc.fast_longformer(tiny_transformer("longformer", dropout=0.2))
    checkpointed = copy.deepcopy(plain)
    checkpointed.gradient_checkpointing_enable()
    inputs = {"input_ids": torch.randint(FIRST_WORD, 50, (2, 70))}
    found = []
    for model in (plain, checkpointed):
        torch.manual_seed(0)
        found.append(outputs_and_gradients(model, inputs))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("radius", [None, 5])
def test_with_dropout_the_backward_pass_uses_the_forward_mask(kernel, radius):
    lengths, rate = [150, 20, 20], 0.3
    tokens = sum(lengths)
    is_global = np.isin(np.arange(tokens), [0, 140, 155])
    torch.manual_seed(0)
    query, key = (torch.randn(tokens, 2, tokens, requires_grad=True) for _ in range(2))
    # With the identity for values, the output is the probabilities after dropout.
    value = torch.eye(tokens).unsqueeze(1).repeat(1, 2, 1).requires_grad_()
    output = kernel(query, key, value, Packing(lengths, query.device, is_global), radius, rate)

    rows, document = np.arange(tokens), np.repeat(range(3), lengths)
    near = np.abs(rows[:, None] - rows) <= (radius or tokens)
    allowed = torch.tensor((document[:, None] == document) & (near | is_global)).unsqueeze(1)
    scores = torch.einsum("qhd,khd->qhk", query, key) / tokens**0.5
    kept = output.detach() > 0
    weights = scores.masked_fill(~allowed, -torch.inf).softmax(-1) * kept / (1 - rate)
    expected = torch.einsum("qhk,khd->qhd", weights, value)
    assert kept.sum() / (2 * allowed.sum()) == pytest.approx(1 - rate, abs=0.03)
    direction = torch.randn_like(output)
    found, wanted = (
        (x, *torch.autograd.grad(x, (query, key, value), direction)) for x in (output, expected)
    )
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("radius", [None, 40])
def test_padded_tiles_in_bf16_are_as_exact_as_plain_attention_in_bf16(radius):
    lengths = [300, 1, 97, 97, 97, 130]
    rows, document = np.arange(sum(lengths)), np.repeat(range(6), lengths)
    is_global = np.isin(rows, [0, 290, 400])
    near = np.abs(rows[:, None] - rows) <= (radius or len(rows))
    allowed = torch.tensor((document[:, None] == document) & (near | is_global))
    torch.manual_seed(0)
    *inputs, direction = torch.randn(4, len(rows), 2, 16).bfloat16()

    def plain(query, key, value):
        scores = torch.einsum("qhd,khd->hqk", query, key) / 4
        return torch.einsum("hqk,khd->qhd", scores.where(allowed, -torch.inf).softmax(-1), value)

    def results(kernel, dtype):
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        output = kernel(*leaves)
        return torch.stack([output, *torch.autograd.grad(output, leaves, direction.to(dtype))])

    packing = Packing(lengths, direction.device, is_global)
    exact = results(plain, torch.float64)
    ours, stock = (
        (results(kernel, torch.bfloat16) - exact).flatten(1).norm(dim=1)
        for kernel in (lambda *each: tiled_attention(*each, packing, radius, 0), plain)
    )
    assert (ours < 1.5 * stock).all()


@pytest.mark.skipif(not onednn_is_faster(torch.bfloat16), reason="this processor has no bf16")
def test_a_dense_layer_in_bf16_equals_autocasts_with_gelu_fused_or_not():
    layer, rows = torch.nn.Linear(48, 16), torch.randn(70, 48, requires_grad=True)
    gelu, inputs = transformers.activations.ACT2FN["gelu"], (rows, layer.weight, layer.bias)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = dense(layer, rows, gelu), gelu(layer(rows))
        with torch.no_grad():
            torch.testing.assert_close(dense(layer, rows, gelu), outputs[1], atol=0.01, rtol=0.02)
    found, expected = ((y, *torch.autograd.grad(y.square().sum(), inputs)) for y in outputs)
    torch.testing.assert_close(found, expected, atol=0.05, rtol=0.02)


@pytest.mark.parametrize("kind", ["bert", "modernbert"])
def test_the_floor_is_what_torch_counts_for_a_stock_layer(kind):
    def floor(layers):
        config = tiny_config(kind, num_hidden_layers=layers)
        return 2 * sum(map(np.prod, products(config, [Read(64)])))

    stock = tiny_transformer(kind, num_hidden_layers=1, attn_implementation="eager")
    with FlopCounterMode(display=False) as counter:
        stock(torch.full((1, 64), FIRST_WORD))
    assert floor(2) - floor(1) == pytest.approx(counter.get_total_flops(), rel=0.002)
    assert visible_pairs(50, 4) == (np.abs(np.arange(50)[:, None] - np.arange(50)) <= 4).sum()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("sizes", [(48, 16), (16, 48)])
def test_onednn_products_equal_torchs(sizes):
    layer, rows = torch.nn.Linear(*sizes), torch.randn(70, sizes[0], requires_grad=True)
    inputs = rows, layer.weight, layer.bias
    found, expected = (
        (y, *torch.autograd.grad(y.square().sum(), inputs))
        for y in (_OneDnnLinear.apply(*inputs), layer(rows))
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_the_benchmark_runs_with_only_torch_transformers_and_accelerate():
    absent = ["snakemake", "datasets", "spacy", "pyarrow", "pandas", "sklearn", "pydantic", "scipy"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import longdoc.__main__"
    options = ["--json", "--layers=2", "--width=64", "--cases=longformer_128,modernbert,tapt"]
    options += ["--repeats=1", "--precision=fp32"]
    done = subprocess.run(
        [sys.executable, "-c", program, "bench", *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert sum(row["contender"] != "stock_onednn" for row in report["results"]) == 8 + 6 + 4
    assert len(report["targets"]) == 5 + 2 + 1
    saved = {r["contender"]: r["saved_bytes"] for r in report["results"][:4]}
    assert 0 < saved["longdoc"] < saved["stock"]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_torchs_public_linear_reaches_onednn_only_through_copies():
    """Why dense.py calls a private function. Once this fails, it can call the public one."""
    rows, weight, linear = torch.randn(70, 48), torch.randn(16, 48), torch.nn.functional.linear

    def operators(call):
        with torch.profiler.profile() as profile:
            call()
        return " ".join(event.name for event in profile.events())

    assert "mkldnn" not in operators(lambda: linear(rows, weight))
    assert "to_mkldnn" not in operators(lambda: _OneDnnLinear.apply(rows, weight, None))
    converted = rows.to_mkldnn()
    assert linear(converted, weight).is_mkldnn  # so it needs a copy on the way out as well
    rows.zero_()
    assert converted.to_dense().any()
