"""Dropout that is quick on a CPU, where torch's own spends longer on the mask than on the layer.

A mask comes from one seed, drawn from torch's generator, so that a backward pass can draw it
again and need not keep it. Each element takes 16 bits: the rate is exact to 1 in 65,536.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LEVELS = 1 << 16
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def new_seed() -> int:
    return int(torch.randint(1 << 62, ()))


class Masks:
    """A stream of masks. The same seed and the same shapes give the same masks."""

    def __init__(self, rate: float, seed: int) -> None:
        self._bits = np.random.SFC64(seed)
        self._dropped = min(round(rate * _LEVELS), _LEVELS - 1)
        self.scale = _LEVELS / (_LEVELS - self._dropped)

    def draw(self, size: int) -> np.ndarray | None:
        """Return which elements are kept, or None if all are."""
        if not self._dropped:
            return None
        return self._bits.random_raw((size + 3) // 4).view(np.uint16)[:size] >= self._dropped


def apply_mask(kept: np.ndarray | None, tensor: Tensor) -> None:
    """Zero the dropped elements of a contiguous tensor, in place, without scaling the rest."""
    if kept is not None:
        # As integers, since NumPy has no bf16, and torch would first convert the mask.
        bits = tensor.view(-1).view(_INTEGERS[tensor.itemsize]).numpy()
        np.multiply(bits, kept, out=bits)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float, seed: int) -> Tensor:
        ctx.draw = rate, seed
        masks = Masks(rate, seed)
        result = (values * masks.scale).contiguous()
        apply_mask(masks.draw(result.numel()), result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(gradient, *ctx.draw), None, None


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    return _Dropout.apply(values, rate, new_seed())
