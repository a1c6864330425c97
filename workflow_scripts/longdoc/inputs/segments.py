"""Cuts a document into segments."""

import numpy as np


def even_segments(tokens: np.ndarray, length: int, shared: int) -> list[np.ndarray]:
    """Pieces of `length` tokens, each starting with the last `shared` of the one before."""
    stride = max(length - shared, 1)
    starts = range(0, max(len(tokens) - length, 0) + stride, stride)
    return [tokens[start : start + length] for start in starts]
