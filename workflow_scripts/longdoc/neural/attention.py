"""Self-attention over packed sequences: the choice of kernel, and the batched kernel for GPUs."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from longdoc.neural.dense import (
    batched_product,
    dense,
    dropout,
    fp32_on_cpu,
    in_compute_precision,
    onednn_is_faster,
)
from longdoc.neural.lora import weight_of
from longdoc.neural.packing import Packing
from longdoc.neural.stacking import Stack, Stacking
from longdoc.neural.tiled_attention import tiled_attention


def _gathering_again(stack: Stack, sources: dict[int, Tensor]) -> AbstractContextManager[Any]:
    """Have the backward pass keep, in place of a gathered tensor, the source that its id names."""

    def pack(saved: Tensor) -> tuple[Tensor, bool]:
        return (sources[id(saved)], True) if id(saved) in sources else (saved.detach(), False)

    def unpack(packed: tuple[Tensor, bool]) -> Tensor:
        kept, is_source = packed
        if not is_source or stack.key_rows is None:
            return kept
        return kept.index_select(0, stack.key_rows).unflatten(0, (stack.tiles, -1)).transpose(1, 2)

    return torch.autograd.graph.saved_tensors_hooks(pack, unpack)


def _attend_stacks(
    stacking: Stacking,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    rate: float,
    spares_keys: bool = False,
) -> Tensor:
    outputs, parts = [], stacking.by_head(query, key, value)
    for stack, bias, (q, k, v) in zip(
        stacking.stacks, stacking.biases(query.dtype), parts, strict=True
    ):
        sources = {id(k): key.detach(), id(v): value.detach()} if spares_keys else None
        with _gathering_again(stack, sources) if sources else nullcontext():
            output = scaled_dot_product_attention(q, k, v, bias, dropout_p=rate)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return stacking.merged(outputs)


def batched_attention(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    if radius is None:
        stacking = Stacking.of_sequences(packing, packing.lengths)
        return _attend_stacks(stacking, query, key, value, rate)
    # Windows overlap, so the gathered keys are five times the size of `key`.
    spares_keys = key.requires_grad and not packing.is_recomputed
    return _attend_stacks(
        Stacking.of_windows(packing, radius), query, key, value, rate, spares_keys
    )


class AttentionWeights(NamedTuple):
    projections: tuple[Any, Any, Any]  # the query, key and value layers
    heads: int
    dropout_rate: float
    radius: int | None = None  # how far a token sees each way, or None for everywhere
    global_projections: tuple[Any, Any, Any] | None = None  # Longformer's, for its global tokens


def attend(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    """Attend to `radius` tokens each way and the global ones, or to all if `radius` is None."""
    # The query, key, value and result are all (tokens, heads, d).
    if radius is not None and radius + 1 > packing.positions.max():
        radius = None
    is_cpu_bf16 = query.device.type == "cpu" and query.dtype == torch.bfloat16
    kernel = tiled_attention if is_cpu_bf16 and onednn_is_faster(query.dtype) else _attend
    return kernel(query, key, value, packing, radius, rate)


@fp32_on_cpu
def _attend(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    is_fused = packing.is_on_accelerator or (radius is None and rate == 0)
    return (batched_attention if is_fused else tiled_attention)(
        query, key, value, packing, radius, rate
    )


@fp32_on_cpu
def attend_from_few(
    query: Tensor,
    counts: list[int],
    hidden: Tensor,
    key: Any,
    value: Any,
    packing: Packing,
    rate: float,
) -> Tensor:
    """Compute full attention for a few queries (n, heads, d), `counts` of them from each sequence.

    The key weights are folded into the queries, and the value weights are applied to the
    weighted sums, so no token is projected.
    """
    heads, size = query.shape[1:]
    query = query * size**-0.5
    folded = torch.einsum("nhd,hdw->nhw", query, weight_of(key).view(heads, size, -1)).contiguous()
    stacking = Stacking.of_sequences(packing, counts)
    parts = stacking.queries(folded), stacking.keys(hidden), stacking.biases(query.dtype)
    outputs, totals = [], []
    for q, states, bias in zip(*parts, strict=True):
        if q.shape[1]:
            # This way round, the gradient of `states` needs no transposing.
            scores = batched_product(states, q.flatten(1, 2).mT).mT.contiguous()
            weights = dropout(
                torch.softmax(scores if bias is None else scores + bias[:, 0], -1), rate
            )
            outputs.append(batched_product(weights, states).view(-1, heads, states.shape[2]))
            totals.append(weights.sum(-1).view(-1, heads, 1))  # not 1, after dropout
    sums = stacking.merged(outputs)
    output = torch.einsum("nhw,hdw->nhd", sums, weight_of(value).view(heads, size, -1))
    biases = stacking.merged(totals) * value.bias.view(heads, size)
    # Softmax ignores `key.bias`. It stays in the graph, since DDP wants every gradient.
    return output + (biases + 0 * key.bias.view(heads, size)).to(output.dtype)


@fp32_on_cpu
def attend_from_first(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    """Attend as `attend` does with no global tokens, but from each sequence's first token only."""
    reach = None if radius is None else radius + 1
    stacking = Stacking.of_sequences(packing, [1] * len(packing.lengths), reach)
    return _attend_stacks(stacking, query, key, value, rate)


def self_attention(
    weights: AttentionWeights, hidden: Tensor, packing: Packing, first_only: bool
) -> Tensor:
    """Return the context (tokens, width) of every token, or of each sequence's first."""
    local, heads, rate, radius, for_globals = weights

    def from_few(rows: Tensor, counts: list[int]) -> Tensor:
        query, key, value = for_globals or local
        queries = query(hidden.index_select(0, rows)).unflatten(1, (heads, -1))
        return attend_from_few(queries, counts, hidden, key, value, packing, rate).flatten(1)

    if first_only and (radius is None or packing.is_global[packing.starts[:-1]].all()):
        return from_few(packing.first_rows, [1] * len(packing.lengths))
    cast = in_compute_precision(hidden)
    query, key, value = (dense(layer, cast).unflatten(1, (heads, -1)) for layer in local)
    context = attend(query, key, value, packing, radius, rate).flatten(1)
    if for_globals and packing.is_global.any():
        rows = packing.global_rows
        # The backward pass needs `context` as it is. Without one, the copy can be spared.
        replace = context.index_copy if context.requires_grad else context.index_copy_
        context = replace(0, rows, from_few(rows, packing.global_counts).to(context.dtype))
    return context[packing.first_rows] if first_only else context
