"""Ways to run one base-size layer on 4,096 tokens on a CPU, beside the way that longdoc takes.

OMP_NUM_THREADS=1 .venv/bin/python benchmarks/kernel_choices.py > results/measured/kernels.json

`torch.compile` needs a C++ compiler.
"""

import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from longdoc.neural.attention import attend
from longdoc.neural.dense import dense, in_compute_precision
from longdoc.neural.device import precision_of, start_accelerator
from longdoc.neural.layers import BertLayers
from longdoc.neural.packing import Packing

TOKENS, HEADS, WIDTH, RADIUS, BLOCK = 4096, 12, 768, 256, 64


def timed(work: Callable[[], Tensor], training: bool) -> dict[str, Any]:
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        with torch.set_grad_enabled(training), start_accelerator().autocast():
            result = work()
        if training:
            result.backward(result.detach())
        seconds.append(round(time.perf_counter() - started, 4))
    return {
        "first_call_seconds": seconds[0],
        "seconds": np.median(seconds[1:]),
        "each": seconds[1:],
    }


def strided_sdpa(query: Tensor, key: Tensor, value: Tensor, rate: float) -> Tensor:
    """Each block of queries sees a view of the keys around it, so nothing is gathered."""
    span = BLOCK + 2 * RADIUS
    k, v = (pad(x, (0, 0, 0, 0, RADIUS, RADIUS)).unfold(0, span, BLOCK).mT for x in (key, value))
    rows = torch.arange(TOKENS).view(-1, 1, BLOCK, 1)
    columns = rows[:, :, :1] - RADIUS + torch.arange(span)
    mask = ((rows - columns).abs() <= RADIUS) & (columns >= 0) & (columns < TOKENS)
    q = query.unflatten(0, (-1, BLOCK)).transpose(1, 2)
    return scaled_dot_product_attention(q, k, v, mask, rate).transpose(1, 2).flatten(0, 1)


def choices(training: bool) -> dict[str, dict[str, Callable[[], Tensor]]]:
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1)).train(training)
    layer, hidden = model.encoder.layer[0], torch.randn(TOKENS, WIDTH, requires_grad=True)
    with start_accelerator().autocast():
        context, *parts = (in_compute_precision(torch.randn_like(hidden)) for _ in range(4))
    parts = [part.view(TOKENS, HEADS, -1).requires_grad_() for part in parts]
    packing, rate, inner = Packing([TOKENS], hidden.device), 0.1 * training, layer.intermediate
    context.requires_grad_()

    def stock() -> Tensor:
        return layer.feed_forward_chunk(layer.attention.output(context, hidden))

    return {
        "attention, window 512": {
            "longdoc": lambda: attend(*parts, packing, RADIUS, rate),
            "SDPA on strided blocks": lambda: strided_sdpa(*parts, rate),
        },
        "a product and its GELU": {
            "longdoc": lambda: dense(inner.dense, context, inner.intermediate_act_fn),
            "apart": lambda: inner(context),
        },
        "the layer after attention": {
            "longdoc": lambda: BertLayers(model).after_attention(layer, context, hidden),
            "stock": stock,
            "stock under torch.compile": torch.compile(stock),
        },
    }


def main() -> None:
    precision = precision_of(start_accelerator())
    results = [
        {"part": part, "way": way, "mode": mode, **timed(work, mode == "training")}
        for mode in ("training", "inference")
        for part, ways in choices(mode == "training").items()
        for way, work in ways.items()
    ]
    record = {"format": 1, "precision": precision, "threads": torch.get_num_threads()}
    print(json.dumps(record | {"torch": torch.__version__, "results": results}, indent=1))


if __name__ == "__main__":
    main()
