"""Self-attention over packed sequences: the choice of kernel, and the batched kernel for GPUs."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from longdoc.neural.dense import (
    batched_product,
    dense,
    dropout,
    fp32_on_cpu,
    in_compute_precision,
    onednn_is_faster,
)
from longdoc.neural.packing import Packing
from longdoc.neural.tiled_attention import tiled_attention

# The fused kernel takes one call for each length. Past this many, one masked call is quicker.
_MOST_CALLS_ON_ACCELERATOR = 2


def _stacked(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as a matrix, each padded with its last entry, and which entries are real."""
    lengths = np.array([len(row) for row in rows])
    width = -(-lengths.max() // 8) * 8  # the fused kernels want a mask aligned like this
    column = np.minimum(np.arange(width), lengths[:, None] - 1)
    starts = np.cumsum(lengths) - lengths
    return np.concatenate(rows)[starts[:, None] + column], np.arange(width) < lengths[:, None]


def _plan(packing: Packing, radius: int | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return query rows (n, q), key rows (n, k), the mask, and where the real queries are."""
    block = max(packing.lengths) if radius is None else min(max(radius, 64), 256)
    tiles = packing.tiles(radius, block)
    query_rows, real_queries = _stacked([np.r_[tile.queries] for tile in tiles])
    key_rows, real_keys = _stacked([tile.key_rows() for tile in tiles])
    queries, keys = packing.tensor(query_rows), packing.tensor(key_rows)
    mask = packing.tensor(real_keys).unsqueeze(1)
    if radius is not None:
        mask = mask & packing.visible(queries, keys, radius)
    return queries, keys, mask.unsqueeze(1), packing.tensor(np.flatnonzero(real_queries))


def _attend_tiles(query: Tensor, key: Tensor, value: Tensor, plan: Any, rate: float) -> Tensor:
    queries, keys, mask, real = plan
    q, k, v = (
        x.index_select(0, rows.flatten()).unflatten(0, rows.shape).transpose(1, 2)
        for x, rows in ((query, queries), (key, keys), (value, keys))
    )
    output = scaled_dot_product_attention(q, k, v, mask, dropout_p=rate)
    return output.transpose(1, 2).flatten(0, 1).index_select(0, real)


def batched_attention(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    name = ("batched", radius)
    if name not in packing.cache:
        packing.cache[name] = _plan(packing, radius)
    arguments = query, key, value, packing.cache[name], rate
    if radius is not None and query.requires_grad:
        # Windows overlap, so the gathered keys are three times the size of `key`.
        return checkpoint(_attend_tiles, *arguments, use_reentrant=False)
    return _attend_tiles(*arguments)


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
    on_cpu = query.device.type == "cpu"
    fused = rate == 0 if on_cpu else len(packing.runs) <= _MOST_CALLS_ON_ACCELERATOR
    if radius is not None or not fused:
        kernel = tiled_attention if on_cpu else batched_attention
        return kernel(query, key, value, packing, radius, rate)
    sizes = [count * length for count, length in packing.runs]
    outputs = []
    for shape, *run in zip(
        packing.runs, *(x.split(sizes) for x in (query, key, value)), strict=True
    ):
        q, k, v = (x.unflatten(0, shape).transpose(1, 2) for x in run)
        output = scaled_dot_product_attention(q, k, v, dropout_p=rate)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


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
    folded = torch.einsum("nhd,hdw->nhw", query, key.weight.view(heads, size, -1)).contiguous()
    # The same for every key, so softmax ignores it. It keeps `key.bias` in the graph, for DDP.
    offsets = (query * key.bias.view(heads, size)).sum(-1, keepdim=True)
    runs = [(len(list(r)), *pair) for pair, r in groupby(zip(counts, packing.lengths, strict=True))]
    query_sizes = [sequences * count for sequences, count, _ in runs]
    sums, totals = [], []
    for (sequences, count, length), q, offset, states in zip(
        runs,
        folded.split(query_sizes),
        offsets.split(query_sizes),
        hidden.split([sequences * length for sequences, _, length in runs]),
        strict=True,
    ):
        if count:
            states = states.unflatten(0, (sequences, length))
            q, offset = (x.reshape(sequences, count * heads, -1) for x in (q, offset))
            # This way round, the gradient of `states` needs no transposing.
            scores = batched_product(states, q.mT).mT.contiguous()
            weights = dropout(torch.softmax(scores + offset, -1), rate)
            sums.append(batched_product(weights, states).view(sequences * count, heads, -1))
            totals.append(weights.sum(-1).view(-1, heads, 1))  # not 1, after dropout
    output = torch.einsum("nhw,hdw->nhd", torch.cat(sums), value.weight.view(heads, size, -1))
    return output + (torch.cat(totals) * value.bias.view(heads, size)).to(output.dtype)


@fp32_on_cpu
def attend_from_first(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    """Attend as `attend` does with no global tokens, but from each sequence's first token only."""
    sizes = [count * length for count, length in packing.runs]
    seen = slice(None if radius is None else radius + 1)
    queries = query.unsqueeze(2).split([count for count, _ in packing.runs])
    outputs = []
    for shape, q, *run in zip(
        packing.runs, queries, key.split(sizes), value.split(sizes), strict=True
    ):
        k, v = (x.unflatten(0, shape)[:, seen].transpose(1, 2) for x in run)
        outputs.append(scaled_dot_product_attention(q, k, v, dropout_p=rate).squeeze(2))
    return torch.cat(outputs)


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
