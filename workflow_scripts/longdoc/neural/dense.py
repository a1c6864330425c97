"""A dense layer's product, by the quickest library for the processor.

Torch gives fp32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, which
torch also includes, is about twice as fast there. In bf16 torch uses oneDNN itself, but adds the
bias and applies GELU in passes of their own.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from longdoc.base.host import cpu_has_bf16

# Below this many rows, setting oneDNN up costs more than it saves.
_FEWEST_ROWS = 64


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
    return (
        values.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else values
    )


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
