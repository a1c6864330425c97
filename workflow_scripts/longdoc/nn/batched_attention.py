"""Attention on an accelerator: all tiles gathered into one call of torch's fused kernel."""

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from longdoc.nn.packing import Packing


def _stacked(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The rows as a matrix, each filled up with its last entry, and which entries are real."""
    lengths = np.array([len(row) for row in rows])
    width = -(-lengths.max() // 8) * 8  # the fused kernels want a mask aligned like this
    column = np.minimum(np.arange(width), lengths[:, None] - 1)
    starts = np.cumsum(lengths) - lengths
    return np.concatenate(rows)[starts[:, None] + column], np.arange(width) < lengths[:, None]


def _plan(packing: Packing, radius: int | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Query rows (n, q), key rows (n, k), the mask, and where the real queries are."""
    block = max(packing.lengths) if radius is None else min(max(radius, 64), 256)
    tiles = packing.tiles(radius, block)
    query_rows, real_queries = _stacked([np.r_[tile.queries] for tile in tiles])
    key_rows, real_keys = _stacked([tile.key_rows() for tile in tiles])
    queries, keys = packing.tensor(query_rows), packing.tensor(key_rows)
    mask = packing.tensor(real_keys).unsqueeze(1)
    if radius is not None:
        mask = mask & packing.visible(queries, keys, radius)
    return queries, keys, mask.unsqueeze(1), packing.tensor(np.flatnonzero(real_queries))


def _attend(query: Tensor, key: Tensor, value: Tensor, plan: Any, rate: float) -> Tensor:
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
        return checkpoint(_attend, *arguments, use_reentrant=False)
    return _attend(*arguments)
