"""Sequences laid end to end with no padding, and the tiles that attention works through."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longdoc.neural.tokens import local_attention_mask


@dataclass(frozen=True)
class Tile:
    """Rows of queries and the keys that they may see."""

    queries: slice
    keys: slice
    far_globals: np.ndarray | None = None  # rows of further keys, which come after `keys`

    def key_rows(self) -> np.ndarray:
        near = np.arange(self.keys.start, self.keys.stop)
        return near if self.far_globals is None else np.concatenate([near, self.far_globals])


class Packing:
    def __init__(
        self,
        lengths: list[int],
        device: torch.device,
        is_global: np.ndarray | None = None,
        positions: np.ndarray | None = None,
    ) -> None:
        """`is_global` and `positions` have one entry per token. Positions rise in a sequence."""
        self.lengths, self.device = lengths, device
        self.starts = np.cumsum([0, *lengths])
        total = int(self.starts[-1])
        self.is_global = np.zeros(total, bool) if is_global is None else is_global
        if positions is None:
            positions = np.arange(total) - np.repeat(self.starts[:-1], lengths)
        self.positions = positions
        self.cache: dict[object, Any] = {}  # masks and indices, shared by the layers
        self.is_recomputed = False  # whether a checkpoint around each layer drops its activations

    @property
    def is_on_accelerator(self) -> bool:
        return self.device.type != "cpu"

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    @cached_property
    def first_rows(self) -> Tensor:
        return self.tensor(self.starts[:-1])

    @cached_property
    def global_rows(self) -> Tensor:
        return self.tensor(np.flatnonzero(self.is_global))

    @cached_property
    def global_counts(self) -> list[int]:
        return np.diff(np.concatenate([[0], np.cumsum(self.is_global)])[self.starts]).tolist()

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """(count, length) of each stretch of sequences that are equally long."""
        return [(len(list(equal)), length) for length, equal in groupby(self.lengths)]

    def tiles(self, radius: int | None, block: int) -> list[Tile]:
        """Return tiles of `block` queries, which see the globals and `radius` each way, or all."""
        tiles = []
        for start, end in pairwise(self.starts.tolist()):
            everywhere = start + np.flatnonzero(self.is_global[start:end])
            reach = end if radius is None else radius
            for queries in _blocks(slice(start, end), block):
                # A row is never further from another than its position is, so these suffice.
                keys = slice(max(queries.start - reach, start), min(queries.stop + reach, end))
                far = everywhere[(everywhere < keys.start) | (everywhere >= keys.stop)]
                tiles.append(Tile(queries, keys, far if len(far) else None))
        return tiles

    def visible(self, queries: Tensor, keys: Tensor, radius: int) -> Tensor:
        """Return which of the rows `keys` (..., k) each row of `queries` (..., q) attends to."""
        positions, is_global = self._on_device
        return local_attention_mask(positions[queries], positions[keys], is_global[keys], radius)

    @cached_property
    def _on_device(self) -> tuple[Tensor, Tensor]:
        return self.tensor(self.positions).int(), self.tensor(self.is_global)


def _blocks(rows: slice, size: int) -> list[slice]:
    return [slice(s, min(s + size, rows.stop)) for s in range(rows.start, rows.stop, size)]
