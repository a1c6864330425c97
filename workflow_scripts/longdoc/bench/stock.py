"""The baselines: transformers' own forward pass, under the same methods and the same loop."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longdoc.nn.dense import dense
from longdoc.nn.encoder import Encoder
from longdoc.nn.masked_lm import Masked
from longdoc.nn.packing import Packing

# Sorting a whole corpus leaves little padding. Batches this even stand in for that.
_SHORTEST_SHARE = 0.9


def _even_batches(lengths: list[int]) -> list[list[int]]:
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or lengths[index] < _SHORTEST_SHARE * lengths[batches[-1][0]]:
            batches.append([])
        batches[-1].append(index)
    return batches


def _padded(rows: list[np.ndarray], width: int, filler: int, device: torch.device) -> Tensor:
    filled = [
        np.pad(row.astype(np.int64), (0, width - len(row)), constant_values=filler) for row in rows
    ]
    return torch.from_numpy(np.stack(filled)).to(device)


class _OneDnnLayer(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, states: Tensor) -> Tensor:
        return dense(self.layer, states.flatten(0, -2)).unflatten(0, states.shape[:-1])


def use_onednn(model: nn.Module) -> None:
    """Give a stock model longdoc's matrix library."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, _OneDnnLayer(child))


class StockEncoder(Encoder):
    def __init__(self, transformer: Any, pad_to: int | None) -> None:
        """With no `pad_to`, batches are sorted and padded to their longest."""
        super().__init__(transformer)
        self.pad_to = pad_to

    def _encode(self, sequences: list[np.ndarray], packing: Packing, rows: Tensor | None) -> Tensor:
        config, device = self.transformer.config, packing.device
        marks = np.split(packing.is_global, packing.starts[1:-1])
        states: dict[int, Tensor] = {}
        for batch in (
            [list(range(len(sequences)))] if self.pad_to else _even_batches(packing.lengths)
        ):
            width = self.pad_to or packing.lengths[batch[0]]
            tokens = _padded([sequences[i] for i in batch], width, config.pad_token_id, device)
            inputs = {"input_ids": tokens, "attention_mask": (tokens != config.pad_token_id).long()}
            if config.model_type == "longformer":
                inputs["global_attention_mask"] = _padded(
                    [marks[i] for i in batch], width, 0, device
                )
            states |= zip(
                batch, self.transformer(**inputs).last_hidden_state[:, :1].unbind(), strict=True
            )
        assert rows is packing.first_rows
        return torch.cat([states[index] for index in range(len(sequences))])


class StockMaskedLM(nn.Module):
    def __init__(self, with_head: Any) -> None:
        super().__init__()
        self.with_head = with_head

    def forward(self, pieces: list[Masked]) -> Tensor:
        pad, device = self.with_head.config.pad_token_id, self.with_head.device
        width = max(len(piece.tokens) for piece in pieces)
        tokens = _padded([piece.tokens for piece in pieces], width, pad, device)
        labels = np.full(tokens.shape, -100)
        for row, piece in zip(labels, pieces, strict=True):
            row[piece.positions] = piece.answers
        targets = torch.from_numpy(labels).to(device)
        output = self.with_head(tokens, attention_mask=tokens != pad, labels=targets)
        return output.loss * sum(len(piece.positions) for piece in pieces)
