"""Counts what a training step issues on an accelerator's path, for real and for equal lengths.

.venv/bin/python benchmarks/ragged_batches.py FILE.parquet > results/measured/ragged.json

It takes the file's first 16 documents through base-size models on meta tensors, so nothing is
computed. Attention is the GPU's fused operation. `kernels` leaves out operations that are views.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from longdoc.diagnostics.bench.contenders import radii, visible_pairs
from longdoc.methods.settings import Settings
from longdoc.neural import attention
from longdoc.neural.stacking import Stacking
from longdoc.neural.tokenizer import TextEncoder
from longdoc.neural.tokens import PARAGRAPH, Tokenized, Vocabulary
from longdoc.study.backbones import MINILM

VOCABULARY = Vocabulary(cls=101, sep=102, mask=103, size=30522)
CASES = {
    "BERT": ("bert", Settings.of("truncate")),
    "ModernBERT": ("modernbert", Settings.of("truncate", max_length=8192)),
    "Longformer": ("bert", Settings.of("longformer")),
    "Longformer, window 128": ("bert", Settings.of("longformer", window=128, globals=16)),
    "even segments": ("bert", Settings.of("hierarchical")),
    "structural segments": ("bert", Settings.of("hierarchical", split="structure")),
}


class Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_view = operation.is_view or operation is torch.ops.aten._unsafe_view.default
        self.counts.update(operations=1, kernels=not is_view)
        return operation(*args, **kwargs or {})


def count_step(family: str, settings: Settings, documents: list[Tokenized]) -> Counter[str]:
    counting = Counting()

    def fused(q: Any, k: Any, v: Any, mask: Any = None, dropout_p: float = 0) -> Any:
        mask = None if mask is None else mask.expand(*q.shape[:3], -1)
        return torch.ops.aten._scaled_dot_product_efficient_attention(
            q, k, v, mask, True, dropout_p
        )[0]

    def counting_pairs(stacking: Stacking, dtype: torch.dtype) -> Any:
        counting.counts["pairs"] += sum(s.tiles * s.queries * s.keys for s in stacking.stacks)
        return biases(stacking, dtype)

    biases = Stacking.biases  # each attention asks for them once
    method: Any = settings.new_method("binary", ["no", "yes"])
    with torch.device("meta"):
        transformer = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family))
        network = method.assemble(transformer, VOCABULARY).train()
    inputs = list(map(method.read, documents))
    with (
        patch.object(attention, "scaled_dot_product_attention", fused),
        patch.object(Stacking, "biases", counting_pairs),
        counting,
    ):
        network(inputs).sum().backward()
    for each in inputs:
        extra = settings.get("globals", 0)
        for length in map(len, each.sequences):
            # Global queries, and the last layer's one query.
            counting.counts["needed"] += length * (
                1 + extra * (transformer.config.num_hidden_layers - 1)
            )
            for radius in radii(network.encoder.transformer.config)[:-1]:
                counting.counts["needed"] += min(
                    visible_pairs(length, radius) + extra * length, length**2
                )
    return counting.counts


def equal_lengths(documents: list[Tokenized]) -> list[Tokenized]:
    length = round(np.mean([len(document.tokens) for document in documents]))
    breaks = np.where(np.arange(length) % 100 == 0, PARAGRAPH, 0)
    return [Tokenized(np.full(length, 200), breaks)] * len(documents)


def ratios(family: str, settings: Settings, documents: list[Tokenized]) -> dict[str, float]:
    real, equal = (count_step(family, settings, d) for d in (documents, equal_lengths(documents)))
    found = {name: real[name] for name in ("operations", "kernels")}
    found |= {f"{name}_over_equal": round(real[name] / equal[name], 2) for name in found}
    return found | {"pairs_over_needed": round(real["pairs"] / real["needed"], 2)}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM).backend_tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.save(f"{scratch}/tokenizer.json")
        Path(scratch, "vocabulary.json").write_text(json.dumps(vars(VOCABULARY)))
        texts = pd.read_parquet(sys.argv[1])["text"][:16].tolist()
        documents = TextEncoder(Path(scratch, "tokenizer.json")).encode(texts)
    cases = {name: ratios(*case, documents) for name, case in CASES.items()}
    lengths = [len(document.tokens) for document in documents]
    print(json.dumps({"format": 1, "lengths": lengths, "cases": cases}, indent=1))


if __name__ == "__main__":
    main()
