"""An accelerator's attention: little padding, few calls, and the same results."""

import runpy
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from longdoc.neural.attention import batched_attention
from longdoc.neural.packing import Packing
from longdoc.neural.stacking import Stacking, group_by_shape
from longdoc.neural.tokens import PARAGRAPH, Tokenized
from support.workflow import ROOT


@given(st.lists(st.integers(1, 400), min_size=1, max_size=9))
def test_no_other_cuts_need_less_padding(lengths):
    lengths = np.sort(lengths)

    def pairs(groups):
        return sum(len(group) * max(lengths[group]) ** 2 for group in groups)

    groups = group_by_shape(np.c_[lengths, lengths], 0.25)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    cuts = combinations(range(1, len(lengths)), len(groups) - 1)
    others = ([np.arange(*span) for span in pairwise([0, *cut, len(lengths)])] for cut in cuts)
    assert pairs(groups) == min(map(pairs, others))
    assert len(groups) == 6 or pairs(groups) <= 1.25 * (lengths**2).sum()


def test_gathered_keys_are_gathered_again_for_the_backward_pass():
    packing = Packing([300, 90], torch.device("cpu"))
    tensors = [torch.randn(390, 2, 8, requires_grad=True) for _ in range(3)]
    output = batched_attention(*tensors, packing, 32, 0).square().sum()
    with torch.profiler.profile() as recorded:
        gradients = torch.autograd.grad(output, tensors)
    gathers = sum(event.name == "aten::index_select" for event in recorded.events())
    assert gathers == 2 * len(Stacking.of_windows(packing, 32).stacks)
    packing.is_recomputed = True
    plain = batched_attention(*tensors, packing, 32, 0).square().sum()
    torch.testing.assert_close(gradients, torch.autograd.grad(plain, tensors))


@pytest.mark.parametrize("case", ["Longformer", "structural segments"])
def test_a_step_on_ragged_documents_issues_little_more(case):
    benchmark, rng = (
        runpy.run_path(str(ROOT / "benchmarks/ragged_batches.py")),
        np.random.default_rng(0),
    )
    lengths = rng.lognormal(7, 0.5, 16).astype(int)
    documents = [Tokenized(np.full(n, 200), (rng.random(n) < 0.02) * PARAGRAPH) for n in lengths]
    found = benchmark["ratios"](*benchmark["CASES"][case], documents)
    assert found["kernels_over_equal"] <= 1.5 and found["pairs_over_needed"] <= 1.3
