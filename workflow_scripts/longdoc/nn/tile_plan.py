"""The order in which attention on a CPU works through its tiles, with their masks."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from longdoc.nn.packing import Packing, Tile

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
    """For token rows (tiles, n), those of (tokens * heads, d) in the order (tiles, heads, n)."""
    return (heads * rows.unsqueeze(1) + torch.arange(heads).unsqueeze(1)).flatten()


def _padded(rows: np.ndarray, step: int) -> np.ndarray:
    return rows[np.minimum(np.arange(len(rows) + -len(rows) % step), len(rows) - 1)]


def plan_tiles(packing: Packing, radius: int | None, heads: int, dtype: torch.dtype) -> Plan:
    query_step, key_step = (_QUERY_STEP, _KEY_STEP) if dtype.itemsize == 2 else (1, 1)
    alike, biases = defaultdict(list), {}
    for tile in packing.tiles(radius, _FULL_BLOCK if radius is None else _WINDOW_BLOCK):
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
