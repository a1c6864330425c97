"""Stacks tiles of attention by shape, so that a few batched calls do them with little padding."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from longdoc.neural.families import queries_in_tile
from longdoc.neural.packing import Packing

# Each stack is a call, so another is added only while padding is over this share of the pairs.
_MOST_STACKS, _PADDING_ALLOWED = 6, 0.25
# A window's tile already holds keys that its queries do not see. A few queries cost little.
_PADDING_OF_WINDOWS, _PADDING_OF_FEW = 0.1, 0.6
_ALIGNMENT = 8  # the fused kernels want a mask's rows aligned like this


class Stack(NamedTuple):
    tiles: int
    queries: int  # in each tile, padding included
    keys: int
    key_rows: Tensor | None = None  # None if the keys lie in order
    visible: Tensor | None = None  # (tiles, 1, queries or 1, keys). None if all are.


def group_by_shape(shapes: np.ndarray, allowed: float) -> list[np.ndarray]:
    """Return the indices of each stack's tiles, given their counts of queries and keys.

    Of the cuts of the sorted shapes, it takes the fewest that keep to the allowed padding.
    """
    kinds, kind_of, counts = np.unique(
        shapes[:, ::-1], axis=0, return_inverse=True, return_counts=True
    )
    keys, queries = kinds.T
    # cost[a, b] is that of one stack of the kinds from a to b.
    is_span, through = np.triu(np.ones((len(kinds),) * 2, bool)), counts.cumsum()
    tiles = through - (through - counts)[:, None]
    cost = np.where(is_span, tiles * np.maximum.accumulate(is_span * queries, 1) * keys, np.inf)
    least = cost[0]
    starts: list[np.ndarray] = []
    while least[-1] > (1 + allowed) * shapes.prod(1).sum() and len(starts) + 1 < _MOST_STACKS:
        with_another = np.r_[0, least[:-1]][:, None] + cost
        least = with_another.min(0)
        starts.append(with_another.argmin(0))
    cuts = [len(kinds)]
    for start in reversed(starts):
        cuts.append(start[cuts[-1] - 1] if cuts[-1] else 0)
    stack_of = np.searchsorted(cuts[::-1], kind_of.ravel(), "right")
    return [np.flatnonzero(stack_of == number) for number in np.unique(stack_of)]


def _padded(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as a matrix, each padded with its last entry, and which entries are real."""
    lengths = np.array([len(row) for row in rows])
    columns = np.arange(lengths.max())
    places = (np.cumsum(lengths) - lengths)[:, None] + np.minimum(columns, lengths[:, None] - 1)
    return np.concatenate(rows)[places], columns < lengths[:, None]


def _as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    keys = visible.shape[-1]
    aligned = visible.new_full(
        (*visible.shape[:-1], keys + -keys % _ALIGNMENT), -torch.inf, dtype=dtype
    )
    return aligned[..., :keys].masked_fill_(visible, 0)


class Stacking:
    """Lays rows of queries and keys out in stacks, and puts the results back in order."""

    def __init__(self, stacks: list[Stack]) -> None:
        self.stacks = stacks
        self._query_rows: Tensor | None = None
        self._key_rows: Tensor | None = None
        self._places: Tensor | None = None
        self._rows_are_shared = False  # whether queries and keys are gathered alike
        self._biases: dict[torch.dtype, list[Tensor | None]] = {}

    @classmethod
    def _of_tiles(
        cls,
        packing: Packing,
        tiles: list[tuple[np.ndarray, np.ndarray]],
        allowed: float,
        radius: int | None = None,
    ) -> Self:
        shapes = np.array([list(map(len, tile)) for tile in tiles])
        stacks, laid_out = [], []
        for group in group_by_shape(shapes, allowed):
            is_even = radius is None and len(set(shapes[group, 1])) == 1
            queries, real_queries = _padded([tiles[n][0] for n in group])
            keys, real_keys = _padded([tiles[n][1] for n in group])
            laid_out.append((queries.ravel(), real_queries.ravel(), keys.ravel()))
            key_rows, visible = packing.tensor(keys), packing.tensor(real_keys[:, None])
            if radius is not None:
                visible = visible & packing.visible(packing.tensor(queries), key_rows, radius)
            mask = None if is_even else visible.unsqueeze(1)
            stacks.append(
                Stack(len(group), queries.shape[1], keys.shape[1], key_rows.flatten(), mask)
            )
        queries, is_real, keys = map(np.concatenate, zip(*laid_out, strict=True))
        stacking = cls(stacks)
        stacking._query_rows, stacking._key_rows = packing.tensor(queries), packing.tensor(keys)
        stacking._rows_are_shared = np.array_equal(queries, keys) and radius is None
        stacking._places = packing.tensor(np.flatnonzero(is_real)[np.argsort(queries[is_real])])
        return stacking

    @classmethod
    def of_sequences(cls, packing: Packing, counts: list[int], reach: int | None = None) -> Self:
        """Stack each sequence's next `counts` queries with its keys, or its first `reach` keys."""
        name = ("sequences", tuple(counts), reach)
        if name not in packing.cache:
            runs = groupby(zip(counts, packing.lengths, strict=True))
            stacks = [Stack(len(list(run)), *shape) for shape, run in runs]
            # Equal neighbours need no gathering. A CPU prefers many calls to any padding.
            if reach is None and (len(stacks) <= 2 or not packing.is_on_accelerator):
                packing.cache[name] = cls(stacks)
            else:
                spans = zip(
                    np.cumsum(counts), counts, packing.starts, packing.lengths, strict=False
                )
                tiles = [
                    (np.arange(end - count, end), start + np.arange(min(length, reach or length)))
                    for end, count, start, length in spans
                    if count
                ]
                allowed = _PADDING_ALLOWED if counts == packing.lengths else _PADDING_OF_FEW
                packing.cache[name] = cls._of_tiles(packing, tiles, allowed)
        return packing.cache[name]

    @classmethod
    def of_windows(cls, packing: Packing, radius: int) -> Self:
        name = ("windows", radius)
        if name not in packing.cache:
            tiles = packing.tiles(radius, queries_in_tile(2 * radius))
            rows = [(np.r_[tile.queries], tile.key_rows()) for tile in tiles]
            packing.cache[name] = cls._of_tiles(packing, rows, _PADDING_OF_WINDOWS, radius)
        return packing.cache[name]

    def _split(self, values: Tensor, rows: Tensor | None, widths: list[int]) -> list[Tensor]:
        values = values if rows is None else values.index_select(0, rows)
        shapes = [(stack.tiles, width) for stack, width in zip(self.stacks, widths, strict=True)]
        parts = values.split([a * b for a, b in shapes]) if len(shapes) > 1 else [values]
        return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]

    def queries(self, values: Tensor) -> list[Tensor]:
        """Return each stack's rows of `values`, as (tiles, queries, ...)."""
        return self._split(values, self._query_rows, [stack.queries for stack in self.stacks])

    def keys(self, values: Tensor) -> list[Tensor]:
        return self._split(values, self._key_rows, [stack.keys for stack in self.stacks])

    def by_head(self, query: Tensor, key: Tensor, value: Tensor) -> Iterator[Sequence[Tensor]]:
        """Yield each stack's queries, keys and values, as (tiles, heads, rows, d)."""
        if self._rows_are_shared:  # one gather serves all three
            parts = self.keys(torch.stack([query, key, value], 1))
            return (part.permute(2, 0, 3, 1, 4).unbind() for part in parts)
        apart = zip(self.queries(query), self.keys(key), self.keys(value), strict=True)
        return ([each.transpose(1, 2) for each in part] for part in apart)

    def biases(self, dtype: torch.dtype) -> list[Tensor | None]:
        """Return what to add to each stack's scores. All the layers share these."""
        if dtype not in self._biases:
            self._biases[dtype] = [
                None if s.visible is None else _as_bias(s.visible, dtype) for s in self.stacks
            ]
        return self._biases[dtype]

    def merged(self, outputs: list[Tensor]) -> Tensor:
        """Return a row for each real query, in order, from each stack's (tiles * queries, ...)."""
        rows = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return rows if self._places is None else rows.index_select(0, self._places)
