"""Trains CogLTX's judge and reasoner, and learns by intervention which blocks are relevant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from longdoc.inputs.relevance import initial_relevance, label_queries
from longdoc.models.cogltx import CogLTX, Memories
from longdoc.training.classification import Classification, Labelled
from longdoc.training.objective import Example

_RISE, _FALL = 0.2, 0.05  # in the reasoner's loss, when a block is taken away
_LOWEST, _HIGHEST = -1, 2
_FIRST_EPOCH_WITH_CHANGES = 2  # from 0


@dataclass(frozen=True)
class _Draw:
    """A document's share of chance in one step, fixed before the batch is sliced."""

    index: int
    for_judge: tuple[np.ndarray, np.ndarray]
    shuffled: np.ndarray


class Recollection(Classification):
    model: CogLTX

    def __init__(
        self, model: CogLTX, train: Labelled, dev: Labelled, tokenize: Callable[[str], np.ndarray]
    ) -> None:
        super().__init__(model, train, dev, tokenize)
        self.blocks = [model.read(document).sequences for document in train.documents]
        labels, size = model.problem.labels, model.vocabulary.size
        queries = label_queries(labels, tokenize, train.documents, train.gold, size)
        asked = (
            np.concatenate([[], *(queries[i] for i in row.nonzero()[0])]) for row in train.gold
        )
        guesses = [
            initial_relevance(b, np.unique(q)) for b, q in zip(self.blocks, asked, strict=True)
        ]
        relevance = np.concatenate(guesses)
        estimates = np.zeros(len(relevance), np.float32)
        self.state = {
            "relevance": torch.from_numpy(relevance),
            "estimates": torch.from_numpy(estimates),
        }
        # Views of `state`, by document.
        ends = np.cumsum([len(blocks) for blocks in self.blocks])[:-1]
        self.relevance, self.estimates = np.split(relevance, ends), np.split(estimates, ends)
        self._learned: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def example(self, index: int, rng: np.random.Generator) -> Example:
        model, blocks = self.model, self.blocks[index]
        last_start = min(model.fill(blocks, reversed(range(len(blocks)))))
        consecutive = model.fill(blocks, range(rng.integers(last_start + 1), len(blocks)))
        shuffled = rng.permutation(len(blocks))
        relevant = self.relevance[index][shuffled] >= 1
        # Relevant blocks take at most half, so that the judge sees both kinds.
        half = max(model.room // model.settings.segment_length // 2, 1)
        mixed = model.fill(blocks, [*shuffled[relevant][:half], *shuffled[~relevant], *shuffled])
        size = 4 * min(sum(map(len, blocks)), model.room) + 4
        return Example(_Draw(index, (consecutive, mixed), rng.permutation(len(blocks))), size)

    def _judge(self, draws: list[_Draw], estimates: dict[int, np.ndarray]) -> Tensor:
        samples = [(draw.index, memory) for draw in draws for memory in draw.for_judge]
        judged = self.model.judge_tokens([(self.blocks[i], memory) for i, memory in samples])
        losses = []
        for (index, memory), logits in zip(samples, judged, strict=True):
            blocks = self.blocks[index]
            wanted = np.repeat(self.relevance[index][memory] >= 1, [len(blocks[n]) for n in memory])
            losses.append(binary_cross_entropy_with_logits(logits, logits.new_tensor(wanted)))
            estimates[index][memory] = self.model.block_scores(blocks, memory, logits)
        return torch.stack(losses)

    def _reason(self, samples: list[tuple[int, np.ndarray]]) -> Tensor:
        memories: Memories = [(self.blocks[index], memory) for index, memory in samples]
        return self.losses(self.model.reason(memories), [index for index, _ in samples])

    @torch.no_grad()
    def _intervene(self, index: int, memory: np.ndarray, relevance: np.ndarray) -> None:
        if len(memory) < 2:
            return
        self.model.eval()
        without = [np.delete(memory, place) for place in range(len(memory))]
        losses = self._reason([(index, kept) for kept in (memory, *without)]).cpu().numpy()
        self.model.train()
        rise = losses[1:] - losses[0]
        changed = relevance[memory] + (rise >= _RISE) - (rise <= -_FALL)
        relevance[memory] = np.clip(changed, _LOWEST, _HIGHEST)

    def summed_loss(self, contents: list[Any], epoch: int) -> Tensor:
        estimates = {draw.index: self.estimates[draw.index].copy() for draw in contents}
        relevance = {draw.index: self.relevance[draw.index].copy() for draw in contents}
        judge_losses = self._judge(contents, estimates)
        samples = []
        for draw in contents:
            index, shuffled = draw.index, draw.shuffled
            relevant = shuffled[relevance[index][shuffled] >= 1]
            for rest in (np.argsort(-estimates[index], kind="stable"), shuffled):
                samples.append((index, self.model.fill(self.blocks[index], [*relevant, *rest])))
        reasoner_losses = self._reason(samples)
        if epoch >= _FIRST_EPOCH_WITH_CHANGES:
            for index, memory in samples:
                self._intervene(index, memory, relevance[index])
        self._learned |= {index: (relevance[index], estimates[index]) for index in estimates}
        # Each document gives each model two samples.
        return (judge_losses.sum() + reasoner_losses.sum()) / 2

    def after_step(self, gather: Callable[[list[Any]], list[Any]]) -> None:
        for index, (relevance, estimates) in gather(list(self._learned.items())):
            self.relevance[index][:], self.estimates[index][:] = relevance, estimates
        self._learned = {}
