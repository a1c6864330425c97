"""Attention on a CPU: a tile at a time, with the probabilities recomputed in the backward pass.

Torch's fused CPU kernel has no dropout, and its fallback keeps every probability. On AMD
processors it is also no quicker in bf16 than in fp32.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from longdoc.nn.dropout import Masks, apply_mask, new_seed
from longdoc.nn.packing import Packing
from longdoc.nn.tile_plan import Plan, Stack, head_rows, plan_tiles


def _by_stack(laid_out: Tensor, plan: Plan, heads: int) -> list[Tensor]:
    """Views of (tiles * heads, queries, d)."""
    parts = zip(laid_out.split(plan.sizes), plan.stacks, strict=True)
    return [part.unflatten(0, (len(stack.tiles) * heads, -1)) for part, stack in parts]


def _stacks(
    query: Tensor, key: Tensor, value: Tensor, plan: Plan
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Each stack's scaled queries, keys, values and probabilities."""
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
        ctx.plan, ctx.rate, ctx.seed = plan, rate, new_seed() if rate else 0
        masks, (heads, size) = Masks(rate, ctx.seed), query.shape[1:]
        laid_out = query.new_empty(len(plan.sources), size)
        for out, (_, _, v, weights) in zip(
            _by_stack(laid_out, plan, heads), _stacks(query, key, value, plan), strict=True
        ):
            apply_mask(masks.draw(weights.numel()), weights)
            torch.bmm(weights, v, out=out)
        output = laid_out.index_select(0, plan.places).view(query.shape)
        return output.mul_(masks.scale) if rate else output

    @staticmethod
    @torch.autograd.function.once_differentiable
    @torch.autocast("cpu", enabled=False)
    def backward(ctx: Any, gradient: Tensor) -> Any:  # type: ignore[override]
        (query, key, value), plan = ctx.saved_tensors, ctx.plan
        masks, (heads, size) = Masks(ctx.rate, ctx.seed), query.shape[1:]
        # The output's gradient, with zeros for padding. The query's then takes its place.
        laid_out = gradient.flatten(0, 1).index_select(0, plan.sources)
        laid_out.index_fill_(0, plan.padding, 0).mul_(masks.scale)
        d_key, d_value = key.new_zeros(key.shape), value.new_zeros(value.shape)
        for stack, d_out, (q, k, v, weights) in zip(
            plan.stacks,
            _by_stack(laid_out, plan, heads),
            _stacks(query, key, value, plan),
            strict=True,
        ):
            d_weights, mask = d_out @ v.mT, masks.draw(weights.numel())
            apply_mask(mask, d_weights)
            d_scores = torch._softmax_backward_data(d_weights, weights, -1, weights.dtype)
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
