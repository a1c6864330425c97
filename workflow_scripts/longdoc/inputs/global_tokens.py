"""Chooses the positions with global attention. Position 0, [CLS], is always one."""

import numpy as np


def evenly_spaced(length: int, count: int) -> np.ndarray:
    return np.unique(np.arange(count) * length // count)
