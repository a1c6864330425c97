"""Dense layers and dropout, by the quickest way for the processor."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUActivation

from longdoc.base.host import cpu_has_bf16

# Below this many rows, setting oneDNN up costs more than it saves.
_FEWEST_ROWS = 64
_LEVELS = 1 << 16
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


@cache
def onednn_is_faster(dtype: torch.dtype) -> bool:
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return False
    if dtype == torch.bfloat16:
        return cpu_has_bf16() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    abilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # new in torch 2.11
    is_amd = "AMD" in abilities.get("cpu_name", "")
    return dtype == torch.float32 and is_amd and abilities.get("avx512_f", False)


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """Return `left @ right.T + bias`, computed by oneDNN."""
    after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, *after)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        rows, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        wants_rows, wants_weight, wants_bias = ctx.needs_input_grad
        with torch.autocast("cpu", enabled=False):
            return (
                _product(gradient, weight.T) if wants_rows else None,
                _weight_gradient(rows, gradient) if wants_weight else None,
                gradient.sum(0) if wants_bias else None,
            )


def _weight_gradient(rows: Tensor, gradient: Tensor) -> Tensor:
    if rows.dtype == torch.bfloat16:
        return gradient.T @ rows
    # The left factor is copied to transpose it, so the narrower one goes there.
    if gradient.shape[1] <= rows.shape[1]:
        return _product(gradient.T, rows.T)
    return _product(rows.T, gradient.T).T


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    is_mixed = torch.is_autocast_enabled("cpu")
    return (
        rows.device.type == "cpu"
        and len(rows) >= _FEWEST_ROWS
        and (is_mixed or rows.dtype == weight.dtype)
        and bool(torch.backends.mkldnn.enabled)
        and onednn_is_faster(torch.get_autocast_dtype("cpu") if is_mixed else rows.dtype)
    )


def dense(layer: nn.Module, rows: Tensor, activation: Any = None) -> Tensor:
    """Return `activation(layer(rows))` for (rows, width). A wrapped layer (LoRA) is just called."""
    if type(layer) is nn.Linear and _suits_onednn(rows, layer.weight):
        bias = None if layer.bias is None else in_compute_precision(layer.bias)
        factors = in_compute_precision(rows).contiguous(), in_compute_precision(layer.weight), bias
        if isinstance(activation, GELUActivation) and not torch.is_grad_enabled():
            return _product(*factors, gelu=True)
        result = _OneDnnLinear.apply(*factors)
    else:
        result = layer(rows)
    return result if activation is None else activation(result)


def batched_product(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right`, for (batch, n, k) and (batch, k, m), outside autocast.

    `right` or its transpose must be contiguous, or oneDNN is a hundred times slower.
    """
    if len(left) == 1 and _suits_onednn(left[0], right):
        return _OneDnnLinear.apply(left.squeeze(0), right.squeeze(0).T, None).unsqueeze(0)
    return left @ right


def in_compute_precision(values: Tensor) -> Tensor:
    """Cast to autocast's dtype once. Autocast would keep a copy for each layer that reads it."""
    device = values.device.type
    is_mixed = device != "meta" and torch.is_autocast_enabled(device)
    return values.to(torch.get_autocast_dtype(device)) if is_mixed else values


def fp32_on_cpu(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Make `function` compute in fp32 on a CPU, which compiles a 16-bit kernel for each shape."""

    @wraps(function)
    def in_fp32(first: Tensor, *rest: Any) -> Tensor:
        if first.device.type != "cpu" or first.dtype not in (torch.bfloat16, torch.float16):
            return function(first, *rest)
        arguments = [x.float() if isinstance(x, Tensor) else x for x in (first, *rest)]
        with torch.autocast("cpu", enabled=False):
            return function(*arguments).to(first.dtype)

    return in_fp32


class Masks:
    """A stream of dropout masks, seeded by torch. Each is kept as bits, for the backward pass."""

    def __init__(self, rate: float) -> None:
        self._bits = np.random.SFC64(int(torch.randint(1 << 62, ())) if rate else 0)
        self._dropped = min(round(rate * _LEVELS), _LEVELS - 1)
        self.scale = _LEVELS / (_LEVELS - self._dropped)
        self._drawn: list[np.ndarray] = []

    def get(self, number: int, size: int) -> np.ndarray | None:
        """Return which elements that mask keeps, or None if all. Ask for new ones in order."""
        if not self._dropped:
            return None
        if number < len(self._drawn):
            return np.unpackbits(self._drawn[number], count=size).view(bool)
        kept = self._bits.random_raw((size + 3) // 4).view(np.uint16)[:size] >= self._dropped
        self._drawn.append(np.packbits(kept))
        return kept


def apply_mask(kept: np.ndarray | None, tensor: Tensor) -> None:
    """Zero the dropped elements of a contiguous tensor, in place, without scaling the rest."""
    if kept is not None:
        # As integers, since NumPy has no bf16, and torch would first convert the mask.
        bits = tensor.view(-1).view(_INTEGERS[tensor.itemsize]).numpy()
        np.multiply(bits, kept, out=bits)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, masks: Masks) -> Tensor:
        ctx.masks, result = masks, (values * masks.scale).contiguous()
        apply_mask(masks.get(0, result.numel()), result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Dropout.apply(gradient, ctx.masks), None


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    return _Dropout.apply(values, Masks(rate))
