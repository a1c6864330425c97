"""Masked language modelling: a backbone with its head, and the objective that trains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longdoc.errors import LongdocError
from longdoc.neural.batching import draw_batches
from longdoc.neural.encoder import Encoder
from longdoc.neural.families import masked_lm_head
from longdoc.neural.loop import Trainer
from longdoc.neural.objectives import Example, Objective
from longdoc.neural.tokens import Tokenized, Vocabulary, even_segments

_MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Masked:
    tokens: np.ndarray
    positions: np.ndarray
    answers: np.ndarray


class MaskedLM(nn.Module):
    def __init__(self, transformer: Any, with_head: Any) -> None:
        """Join `transformer` to the head of `with_head`, a transformers masked-LM model."""
        super().__init__()
        parts = masked_lm_head(with_head)
        if parts is None:
            raise LongdocError(
                f"TAPT does not know the masked-LM head of {with_head.config.model_type}. "
                "Set `tapt: false`, or use a BERT, RoBERTa, DistilBERT or ModernBERT backbone."
            )
        self.head_is_new: bool = getattr(with_head, "head_is_new", False)
        decoder = with_head.get_output_embeddings()
        if self.head_is_new or decoder.weight is with_head.get_input_embeddings().weight:
            decoder.weight = transformer.get_input_embeddings().weight
        self.encoder = Encoder(transformer)
        self.head = nn.Sequential(*parts)

    def forward(self, pieces: list[Masked]) -> Tensor:
        """Return the loss, summed over all masked tokens."""
        starts = np.cumsum([0, *(len(piece.tokens) for piece in pieces)])
        rows = np.concatenate(
            [s + piece.positions for s, piece in zip(starts, pieces, strict=False)]
        )
        logits = self.head(self.encoder.states([piece.tokens for piece in pieces], rows=rows))
        answers = torch.from_numpy(np.concatenate([piece.answers for piece in pieces]))
        return nn.functional.cross_entropy(
            logits, answers.to(logits.device, torch.long), reduction="sum"
        )


def pieces_of(documents: Sequence[Tokenized], length: int) -> list[np.ndarray]:
    """Cut the documents into consecutive pieces that leave room for [CLS] and [SEP]."""
    cut = (even_segments(document.tokens, length - 2, 0) for document in documents)
    return [piece for pieces in cut for piece in pieces if len(piece)]


def mask(piece: np.ndarray, vocabulary: Vocabulary, rng: np.random.Generator) -> Masked:
    """Choose 15% of the tokens: mask 80% of them, replace 10% at random and leave 10% alone."""
    tokens = vocabulary.wrap(piece, len(piece) + 2)
    count = max(rng.binomial(len(piece), _MASKED_SHARE), 1)
    positions = 1 + np.sort(rng.choice(len(piece), count, replace=False))
    answers, fate = tokens[positions], rng.random(count)
    replaced = np.where(fate < 0.9, rng.integers(vocabulary.size, size=count), answers)
    tokens[positions] = np.where(fate < 0.8, vocabulary.mask, replaced)  # type: ignore[arg-type]
    return Masked(tokens, positions, answers)


class Pretraining(Objective):
    def __init__(self, model: MaskedLM, pieces: list[np.ndarray], vocabulary: Vocabulary) -> None:
        super().__init__(model)
        if vocabulary.mask is None or not pieces:
            raise LongdocError(
                "TAPT needs text, and a tokenizer with a mask token. Set `tapt: false`."
            )
        self.pieces, self.vocabulary = pieces, vocabulary

    def __len__(self) -> int:
        return len(self.pieces)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        masked = mask(self.pieces[index], self.vocabulary, rng)
        return Example(masked, len(masked.tokens), len(masked.positions))

    def summed_loss(self, contents: list[Any], epoch: int) -> Tensor:
        return self.model(contents)


@torch.no_grad()
def held_out_loss(trainer: Trainer, pieces: list[np.ndarray], vocabulary: Vocabulary) -> float:
    """Return the mean loss per masked token. The masks are the same at every call."""
    trainer.model.eval()
    total, count = torch.zeros((), device=trainer.accelerator.device), 0
    for batch in draw_batches(len(pieces), 256, seed=0, epoch=0):
        masked = [mask(pieces[i], vocabulary, np.random.default_rng(i)) for i in batch]
        count += sum(len(piece.positions) for piece in masked)
        for part in trainer.my_slices([len(piece.tokens) for piece in masked]):
            with trainer.accelerator.autocast():
                total += trainer.model([masked[index] for index in part])
    return trainer.accelerator.reduce(total, "sum").item() / max(count, 1)
