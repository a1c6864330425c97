"""Many linear SVMs at once, one for each label and fold, by conjugate gradients."""

from collections.abc import Callable

import numpy as np


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def solve(
    kernel: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, costs: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each document's coefficient and margin in each SVM. All arrays are (documents, SVMs).

    An SVM minimises |w|² + Σ cost · max(0, 1 ∓ margin)², so a document of cost 0 is held out.
    `kernel` multiplies by the documents' inner products, and is called once in each step.
    """
    signs = np.where(wanted, np.float32(1), np.float32(-1))
    coefficients, margins, direction, moves, last_slopes = np.zeros((5, *signs.shape), np.float32)
    last_size = np.full(signs.shape[1], np.inf, np.float32)
    tiny = np.float32(1e-20)
    for _ in range(steps):
        errors = margins - signs
        gradient = coefficients + costs * (errors * signs < 0) * errors
        slopes = kernel(gradient)
        size = _dots(gradient, slopes)
        kept = np.maximum(size - _dots(gradient, last_slopes), 0) / np.maximum(last_size, tiny)
        direction, moves = kept * direction - gradient, kept * moves - slopes
        last_slopes, last_size = slopes, size
        # Newton's method finds how far to go.
        length = np.zeros_like(size)
        pull, stiffness = _dots(coefficients, moves), _dots(direction, moves)
        for _ in range(2):
            moved = errors + length * moves
            active = costs * (moved * signs < 0) * moves
            slope = pull + length * stiffness + _dots(active, moved)
            length -= slope / np.maximum(stiffness + _dots(active, moves), tiny)
        length *= size > 1e-9  # below that lies only rounding noise
        coefficients += length * direction
        margins += length * moves
    return coefficients, margins
