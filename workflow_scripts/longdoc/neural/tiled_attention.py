"""Attention on a CPU: a tile at a time, with the probabilities recomputed in the backward pass."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from longdoc.neural.dense import Masks, apply_mask
from longdoc.neural.packing import Packing, Tile

_WINDOW_BLOCK, _FULL_BLOCK = 64, 128  # queries in a tile
_BYTES_IN_CACHE = 1 << 20  # of scores, in one call
# A CPU compiles a 16-bit kernel for each shape, so queries and keys are padded to these multiples.
_QUERY_STEP, _KEY_STEP = 64, 32


class Stack(NamedTuple):
    """Tiles of one shape and one mask, which are multiplied in one call."""

    tiles: list[Tile]
    key_rows: Tensor  # (tiles, keys)
    bias: Tensor | None  # to add to each head's scores


class Plan(NamedTuple):
    stacks: list[Stack]
    # Queries are laid out by stack, tile and head. These index rows of (tokens * heads, d).
    sources: Tensor  # where each laid-out query comes from
    places: Tensor  # where each token's heads lie
    padding: Tensor  # the other places
    sizes: list[int]  # how many rows each stack has


def head_rows(rows: Tensor, heads: int) -> Tensor:
    """Map token rows (tiles, n) to rows of (tokens * heads, d), in the order (tiles, heads, n)."""
    return (heads * rows.unsqueeze(1) + torch.arange(heads).unsqueeze(1)).flatten()


def _padded(rows: np.ndarray, step: int) -> np.ndarray:
    return rows[np.minimum(np.arange(len(rows) + -len(rows) % step), len(rows) - 1)]


def plan_tiles(packing: Packing, radius: int | None, heads: int, dtype: torch.dtype) -> Plan:
    query_step, key_step = (_QUERY_STEP, _KEY_STEP) if dtype.itemsize == 2 else (1, 1)
    alike, biases = defaultdict(list), {}
    # In 16 bits, gathering a wide window's keys costs more than a taller tile's extra products.
    is_wide = radius is None or (dtype.itemsize == 2 and radius >= 2 * _FULL_BLOCK)
    for tile in packing.tiles(radius, _FULL_BLOCK if is_wide else _WINDOW_BLOCK):
        queries = _padded(np.arange(tile.queries.start, tile.queries.stop), query_step)
        keys = _padded(real_keys := tile.key_rows(), key_step)
        seen = np.arange(len(keys)) < len(real_keys)
        if radius is not None:
            in_window = packing.visible(packing.tensor(queries), packing.tensor(keys), radius)
            seen = seen & in_window.numpy()
        kind = len(queries), len(keys), seen.tobytes()
        if kind not in alike and not seen.all():
            biases[kind] = torch.where(torch.from_numpy(seen), 0.0, -torch.inf).to(dtype)
        alike[kind].append((tile, queries, keys))

    stacks, sources, is_real = [], [], []
    for kind, waiting in alike.items():
        most = max(_BYTES_IN_CACHE // (heads * kind[0] * kind[1] * dtype.itemsize), 1)
        while waiting:
            count = 1 << (min(most, len(waiting)).bit_length() - 1)  # for few shapes
            tiles, query_rows, key_rows = zip(*waiting[:count], strict=True)
            del waiting[:count]
            stacks.append(Stack(list(tiles), packing.tensor(np.stack(key_rows)), biases.get(kind)))
            sources.append(head_rows(packing.tensor(np.stack(query_rows)), heads))
            lengths = np.repeat([tile.queries.stop - tile.queries.start for tile in tiles], heads)
            is_real.append((np.arange(kind[0]) < lengths[:, None]).ravel())
    order, marks = torch.cat(sources), np.concatenate(is_real)
    real, padding = (packing.tensor(np.flatnonzero(each)) for each in (marks, ~marks))
    places = torch.empty_like(real).scatter_(0, order[real], real)
    return Plan(stacks, order, places, padding, list(map(len, sources)))


def _by_stack(laid_out: Tensor, plan: Plan, heads: int) -> list[Tensor]:
    """Return a view for each stack, as (tiles * heads, queries, d)."""
    parts = zip(laid_out.split(plan.sizes), plan.stacks, strict=True)
    return [part.unflatten(0, (len(stack.tiles) * heads, -1)) for part, stack in parts]


def _stacks(
    query: Tensor, key: Tensor, value: Tensor, plan: Plan
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Yield each stack's scaled queries, keys, values and probabilities."""
    heads, size = query.shape[1:]
    query, key, value = (x.flatten(0, 1) for x in (query, key, value))
    scaled = query.index_select(0, plan.sources).mul_(size**-0.5)
    for stack, q in zip(plan.stacks, _by_stack(scaled, plan, heads), strict=True):
        rows = head_rows(stack.key_rows, heads)
        k, v = (x.index_select(0, rows).view(len(q), -1, size) for x in (key, value))
        scores = q @ k.mT if stack.bias is None else torch.baddbmm(stack.bias, q, k.mT)
        yield q, k, v, torch.softmax(scores, -1, out=scores)


def _add_at_keys(total: Tensor, parts: Tensor, stack: Stack) -> None:
    by_tile = parts.unflatten(0, (len(stack.tiles), -1)).transpose(1, 2)
    for tile, part in zip(stack.tiles, by_tile, strict=True):
        near = tile.keys.stop - tile.keys.start
        total[tile.keys].add_(part[:near])
        if (far := tile.far_globals) is not None:
            total[far] += part[near : near + len(far)]


class _TiledAttention(torch.autograd.Function):
    @staticmethod
    @torch.autocast("cpu", enabled=False)
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, plan: Plan, rate: float
    ) -> Any:
        ctx.save_for_backward(query, key, value)
        masks, (heads, size) = Masks(rate), query.shape[1:]
        ctx.plan, ctx.masks = plan, masks
        laid_out = query.new_empty(len(plan.sources), size)
        outputs = _by_stack(laid_out, plan, heads)
        for number, (_, _, v, weights) in enumerate(_stacks(query, key, value, plan)):
            apply_mask(masks.get(number, weights.numel()), weights)
            torch.bmm(weights, v, out=outputs[number])
        output = laid_out.index_select(0, plan.places).view(query.shape)
        return output.mul_(masks.scale) if rate else output

    @staticmethod
    @torch.autograd.function.once_differentiable
    @torch.autocast("cpu", enabled=False)
    def backward(ctx: Any, gradient: Tensor) -> Any:  # type: ignore[override]
        (query, key, value), plan = ctx.saved_tensors, ctx.plan
        masks, (heads, size) = ctx.masks, query.shape[1:]
        # The output's gradient, with zeros for padding. The query's then takes its place.
        laid_out = gradient.flatten(0, 1).index_select(0, plan.sources)
        laid_out.index_fill_(0, plan.padding, 0).mul_(masks.scale)
        d_key, d_value = key.new_zeros(key.shape), value.new_zeros(value.shape)
        d_outputs = _by_stack(laid_out, plan, heads)
        for number, (q, k, v, weights) in enumerate(_stacks(query, key, value, plan)):
            stack, d_out = plan.stacks[number], d_outputs[number]
            d_weights, mask = d_out @ v.mT, masks.get(number, weights.numel())
            apply_mask(mask, d_weights)
            d_scores = torch.ops.aten._softmax_backward_data(d_weights, weights, -1, weights.dtype)
            apply_mask(mask, weights)
            _add_at_keys(d_value, weights.mT @ d_out, stack)
            _add_at_keys(d_key, d_scores.mT @ q, stack)
            torch.bmm(d_scores, k, out=d_out)
        d_query = laid_out.index_select(0, plan.places).mul_(size**-0.5)
        return d_query.view(query.shape), d_key, d_value, None, None


def tiled_attention(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, radius: int | None, rate: float
) -> Tensor:
    name = ("tiled", radius, query.dtype)
    if name not in packing.cache:
        packing.cache[name] = plan_tiles(packing, radius, query.shape[1], query.dtype)
    return _TiledAttention.apply(query, key, value, packing.cache[name], rate)
