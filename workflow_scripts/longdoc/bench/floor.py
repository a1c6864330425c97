"""The matrix products that no exact method can avoid, and nothing else."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn

from longdoc.nn.dense import dense, in_compute_precision
from longdoc.nn.encoder import group_by_budget
from longdoc.training.device import default_token_budget

Product = tuple[int, int, int]  # rows, inputs and outputs


@dataclass(frozen=True)
class Read:
    """A sequence that goes through the encoder."""

    length: int
    global_tokens: int = 0
    masked: int | None = None  # if None, only its first token's last state is wanted


def visible_pairs(length: int, radius: int | None) -> int:
    if radius is None:
        return length**2
    return int(length + 2 * np.minimum(np.arange(length), radius).sum())


def _radii(config: Any) -> list[int | None]:
    if config.model_type == "longformer":
        return [window // 2 for window in config.attention_window]
    kinds = getattr(config, "layer_types", None) or [""] * config.num_hidden_layers
    return [config.sliding_window if kind == "sliding_attention" else None for kind in kinds]


def products(config: Any, reads: list[Read]) -> list[Product]:
    """Attention's products count as rows of a square dense one, which no kernel beats per FLOP."""
    width, heads = config.hidden_size, config.num_attention_heads
    inner = getattr(config, "intermediate_size", None) or config.hidden_dim
    is_modern = config.model_type == "modernbert"
    tokens, masked = sum(r.length for r in reads), sum(r.masked or 0 for r in reads)

    def layer(rows: int, keys_and_values: list[int], pairs: int) -> list[Product]:
        square = [(count, width, width) for count in (rows, rows, *keys_and_values)]
        feed_forward = [(rows, width, inner * (1 + is_modern)), (rows, inner, width)]
        whole, rest = divmod(2 * pairs // width, tokens)
        return square + feed_forward + [(n, width, width) for n in [tokens] * whole + [rest] if n]

    # With the key and value weights folded into it, a query costs `heads` times as much.
    *earlier, _ = _radii(config)
    of_globals = sum(r.length * r.global_tokens * heads for r in reads)
    found = []
    for radius in earlier:
        pairs = sum(visible_pairs(r.length, radius) for r in reads)
        found += layer(tokens, [tokens] * 2, pairs + of_globals)
    if not masked:  # rotated keys cannot be folded
        return found + layer(len(reads), [tokens] * is_modern, tokens * heads)
    found += layer(masked, [tokens] * 2, sum(r.length * (r.masked or 0) for r in reads))
    return [*found, (masked, width, width), (masked, width, config.vocab_size)]


def build_floor(
    config: Any, reads: list[Read], accelerator: Accelerator
) -> tuple[nn.Module, Callable[[bool], None]]:
    """Its weights, and what runs the products, with their backward pass or without."""
    device = accelerator.device
    groups = group_by_budget([r.length for r in reads], default_token_budget(device, config))
    counts = Counter(product for group in groups for product in products(config, reads[group]))
    with accelerator.autocast():
        dtype = in_compute_precision(torch.zeros(1, device=device)).dtype
    options: dict[str, Any] = {"device": device, "dtype": dtype}
    layers = {(a, b): nn.Linear(a, b, bias=False, **options) for _, a, b in counts}
    values = torch.randn(max(rows * max(a, b) for rows, a, b in counts), **options)

    def run(backward: bool) -> None:
        for rows, before, after in counts.elements():
            layer, inputs = layers[before, after], values[: rows * before].view(rows, before)
            with torch.set_grad_enabled(backward):
                outputs = dense(layer, inputs.requires_grad_(backward))
            if backward:
                gradient = values[: rows * after].view(rows, after)
                torch.autograd.grad(outputs, (inputs, layer.weight), gradient)

    return nn.ModuleList(layers.values()), run
