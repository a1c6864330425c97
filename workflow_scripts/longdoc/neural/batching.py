"""Each step's batch and learning rate. The seed draws a batch, and the hardware only slices it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from longdoc.neural.encoder import group_by_budget

_WARM_UP = 0.1


def draw_batches(count: int, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return [order[start : start + batch_size] for start in range(0, count, batch_size)]


def slice_batch(
    sizes: Sequence[int], budget: int, rank: int = 0, ranks: int = 1
) -> list[list[int]]:
    """Return this process's micro-batches, as indices into `sizes`."""
    # Longest first, so that equal lengths lie together and too high a budget fails early.
    loads, mine = [0] * ranks, []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        lightest = loads.index(min(loads))
        loads[lightest] += sizes[index]
        if lightest == rank:
            mine.append(index)
    return [mine[group] for group in group_by_budget([sizes[index] for index in mine], budget)]


def learning_rate(settings: Mapping[str, Any], step: int, steps_per_epoch: int) -> float:
    if settings["schedule"] == "constant":
        return settings["learning_rate"]
    total = steps_per_epoch * settings["epochs"]
    # Park et al.'s Longformer sized its schedule in steps and advanced it once an epoch.
    done = step // steps_per_epoch if settings["schedule"] == "linear_by_epoch" else step
    warm_up = _WARM_UP * total
    share = done / warm_up if done < warm_up else (total - done) / (total - warm_up)
    return settings["learning_rate"] * share
