"""CogLTX (Ding et al. 2020): a judge recalls key blocks, and a reasoner classifies them."""

from __future__ import annotations

import copy
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.errors import LongdocError
from longdoc.methods import neural
from longdoc.methods.neural import NeuralMethod, Tokenize
from longdoc.neural.objectives import Classification, Example, Labelled
from longdoc.neural.tokens import ModelInput, Tokenized, Vocabulary, inverse_document_frequency

if TYPE_CHECKING:
    from torch import Tensor

_PER_BLOCK, _AT_LINE_END, _AT_STOP, _AT_COMMA, _ELSEWHERE = 4, 0, 1, 2, 8  # costs of a cut

_K1, _B = 1.5, 0.75  # BM25's usual values
_WITHIN_OF_BEST = 0.15
_TOP_TERMS = 10
_UNINFORMATIVE = {"true", "false", "yes"}

Blocks = list[np.ndarray]
Memories = list[tuple[Blocks, np.ndarray]]

_BLOCKS_KEPT = 3
_LOSS_RISE, _LOSS_FALL = 0.2, 0.05  # of the reasoner, when a block is taken away
_MIN_RELEVANCE, _MAX_RELEVANCE = -1, 2
_FIRST_EPOCH_WITH_CHANGES = 2  # counted from 0
_BLOCK_FULLNESS = 0.8  # blocks end at punctuation, short of segment_length


def cut_costs(document: Tokenized, vocabulary: Vocabulary) -> np.ndarray:
    """Return the cost of ending a block after each token."""
    costs = np.full(len(document.tokens), _ELSEWHERE)
    costs[np.isin(document.tokens, vocabulary.commas)] = _AT_COMMA
    costs[np.isin(document.tokens, vocabulary.stops)] = _AT_STOP
    costs[:-1][document.breaks[1:] > 0] = _AT_LINE_END
    costs[-1:] = 0
    return costs + _PER_BLOCK


def split_blocks(document: Tokenized, vocabulary: Vocabulary, most: int) -> list[np.ndarray]:
    """Split into blocks of at most `most` tokens. An empty document is one empty block."""
    best, came_from = [0], [0]
    candidates = deque([0])  # possible starts of the current block, cheapest first
    for end, cost in enumerate(cut_costs(document, vocabulary).tolist(), 1):
        if candidates[0] < end - most:
            candidates.popleft()
        came_from.append(candidates[0])
        best.append(best[candidates[0]] + cost)
        while candidates and best[candidates[-1]] >= best[end]:
            candidates.pop()
        candidates.append(end)
    cuts, end = [], came_from[-1]
    while end:
        cuts.append(end)
        end = came_from[end]
    return np.split(document.tokens, cuts[::-1])


def _top_terms(documents: Sequence[Tokenized], gold: np.ndarray, size: int) -> list[np.ndarray]:
    """Return, per label, the tokens whose mean TF-IDF most exceeds their training-set mean."""
    from scipy import sparse  # here, since `gpu-check` must run without it

    idf = inverse_document_frequency(documents, size)
    counted = [np.unique(document.tokens, return_counts=True) for document in documents]
    values = [counts / max(counts.sum(), 1) * idf[tokens] for tokens, counts in counted]
    ends = np.cumsum([0, *map(len, values)])
    columns = np.concatenate([tokens for tokens, _ in counted])
    tfidf = sparse.csr_array((np.concatenate(values), columns, ends), (len(documents), size))
    overall, terms = tfidf.mean(0), []
    for members in gold.T:
        excess = tfidf[np.flatnonzero(members)].sum(0) / max(members.sum(), 1) - overall
        best = np.argpartition(-excess, _TOP_TERMS)[:_TOP_TERMS]
        terms.append(best[excess[best] > 0])
    return terms


def label_queries(
    labels: list[str],
    tokenize: Callable[[str], np.ndarray],
    documents: Sequence[Tokenized],
    gold: np.ndarray,
    vocabulary_size: int,
) -> list[np.ndarray]:
    """Return each label's name as tokens or, if the name is uninformative, its top TF-IDF terms."""
    names = [set(re.findall(r"[^\W\d_]{3,}", label.lower())) - _UNINFORMATIVE for label in labels]
    terms = [] if all(names) else _top_terms(documents, gold, vocabulary_size)

    def spelled(words: set[str]) -> np.ndarray:
        forms = [form for word in sorted(words) for form in (word, word.title())]
        return np.unique(tokenize(" ".join([*forms, forms[0]])))

    return [spelled(words) if words else terms[index] for index, words in enumerate(names)]


def initial_relevance(blocks: list[np.ndarray], query: np.ndarray) -> np.ndarray:
    """Return 1 for each block whose BM25 is close to the best in its document, and else 0."""
    counts = np.array([(block[:, None] == query).sum(0) for block in blocks])
    lengths = np.array([len(block) for block in blocks])[:, None]
    frequency = (counts > 0).sum(0)
    idf = np.log1p((len(blocks) - frequency + 0.5) / (frequency + 0.5))
    damping = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))
    scores = (idf * counts * (_K1 + 1) / (counts + damping)).sum(1)
    return ((scores > 0) & (scores >= (1 - _WITHIN_OF_BEST) * scores.max())).astype(np.int8)


class CogLTX(NeuralMethod):
    defaults = {"max_length": 512, "segment_length": 64, "head": "linear"}
    setting_rules = neural._RULES | {
        "max_length": neural.MAX_LENGTH,
        "segment_length": neural.SEGMENT_LENGTH,
        "head": neural.HEAD,
    }
    takes_decoders = False
    backbone_copies = 2

    @classmethod
    def check_settings(cls, settings: Mapping[str, Any]) -> None:
        if settings["head"] == "lwan":
            raise ValueError("cogltx cannot have the head lwan. Choose another head")

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        memory = min(length, settings["max_length"])
        blocks = memory / (_BLOCK_FULLNESS * settings["segment_length"])
        # Four samples. Two are reread without each block in turn, forward only: a third the cost.
        return (4 + 2 * blocks / 3) * memory

    @classmethod
    def tokens_scored(cls, settings: Mapping[str, Any], length: float) -> float:
        memory = settings["max_length"]
        if length <= memory:
            return length
        # The judge reads all blocks, a memory, and all again beside those kept. Then the reasoner.
        kept = min(_BLOCKS_KEPT * _BLOCK_FULLNESS * settings["segment_length"], memory / 2)
        return length + memory + (length - kept) * memory / (memory - kept) + memory

    @classmethod
    def tokens_attended(cls, settings: Mapping[str, Any], length: float) -> float:
        return min(length, settings["max_length"])

    @classmethod
    def longest_document(cls, settings: Mapping[str, Any]) -> int:
        return max(settings["max_length"], neural.LONG_DOCUMENT)

    def build(self, network: Any) -> None:
        from torch import nn

        self.require_positions("max_length")
        self.room = self.settings["max_length"] - 1  # beside [CLS]
        if self.room < self.settings["segment_length"]:
            raise LongdocError("`cogltx` needs max_length to exceed segment_length. Raise it.")
        network.head = self.standard_head()
        network.judge = copy.deepcopy(network.encoder)
        network.judge_head = nn.Sequential(
            nn.Dropout(self.settings["dropout"]), nn.Linear(network.judge.width, 1)
        )

    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        blocks = split_blocks(document, self.vocabulary, self.settings["segment_length"] - 1)
        assert self.vocabulary.sep is not None
        return ModelInput([np.append(block, self.vocabulary.sep) for block in blocks])

    def fill(self, blocks: Blocks, candidates: Iterable[int]) -> np.ndarray:
        """Return a memory: the candidate blocks, taken in their order until one does not fit."""
        order = np.array(list(dict.fromkeys(candidates)), int)
        return np.sort(order[np.cumsum([len(blocks[number]) for number in order]) <= self.room])

    def _sequences(self, memories: Memories) -> list[np.ndarray]:
        start = [self.vocabulary.cls]
        return [
            np.concatenate([start, *(blocks[n] for n in memory)]) for blocks, memory in memories
        ]

    def reason(self, memories: Memories) -> Tensor:
        return self.network.head(self.network.encoder.first_states(self._sequences(memories)))

    def judge_tokens(self, memories: Memories) -> list[Tensor]:
        """Return, per memory, the judge's logit for each token after [CLS]."""
        import torch

        from longdoc.neural.encoder import group_by_budget

        judge, head = self.network.judge, self.network.judge_head
        sequences = self._sequences(memories)
        sizes = [len(sequence) for sequence in sequences]
        groups = group_by_budget(sizes, judge.token_budget)
        logits = torch.cat([head(judge.states(sequences[g])) for g in groups])
        return [part[1:] for part in logits.float().squeeze(1).split(sizes)]

    @staticmethod
    def block_scores(blocks: Blocks, memory: np.ndarray, logits: Tensor) -> np.ndarray:
        """Return each block's score: the mean probability over its tokens."""
        lengths = np.array([len(blocks[number]) for number in memory])
        probabilities = logits.detach().sigmoid().cpu().numpy()
        return np.add.reduceat(probabilities, np.cumsum(lengths) - lengths) / lengths

    def _best_beside(self, blocks: Blocks, kept: np.ndarray) -> np.ndarray:
        """Score every other block beside the kept ones, and fill the memory with the best."""
        from longdoc.neural.encoder import group_by_budget

        others = np.setdiff1d(np.arange(len(blocks)), kept)
        free = self.room - sum(len(blocks[number]) for number in kept)
        groups = group_by_budget([len(blocks[number]) for number in others], free)
        memories = [(blocks, np.union1d(kept, others[group])) for group in groups]
        scores = np.zeros(len(blocks))
        for (_, memory), logits in zip(memories, self.judge_tokens(memories), strict=True):
            scores[memory] = self.block_scores(blocks, memory, logits)
        return self.fill(blocks, [*kept, *others[np.argsort(-scores[others], kind="stable")]])

    def recall(self, blocks: Blocks) -> np.ndarray:
        if sum(map(len, blocks)) <= self.room:
            return np.arange(len(blocks))
        memory = self._best_beside(blocks, np.zeros(0, int))
        scores = self.block_scores(blocks, memory, self.judge_tokens([(blocks, memory)])[0])
        keep = min(_BLOCKS_KEPT, self.room // self.settings["segment_length"] - 1)
        return self._best_beside(blocks, memory[np.argsort(-scores, kind="stable")[:keep]])

    def encode(self, inputs: list[ModelInput]) -> Tensor:
        import torch

        with torch.no_grad():
            memories = [(each.sequences, self.recall(each.sequences)) for each in inputs]
        return self.reason(memories)

    def objective(self, train: Labelled, dev: Labelled, tokenize: Tokenize) -> Classification:
        return JudgeAndReasonerTraining(self, train, dev, tokenize)


@dataclass(frozen=True)
class _Draw:
    """A document's random choices in one step, made before the batch is sliced."""

    index: int
    for_judge: tuple[np.ndarray, np.ndarray]
    shuffled: np.ndarray


class JudgeAndReasonerTraining(Classification):
    """Trains both models, and learns by intervention which blocks are relevant."""

    def __init__(self, method: CogLTX, train: Labelled, dev: Labelled, tokenize: Tokenize) -> None:
        import torch

        super().__init__(method.network, train, dev)
        self.method = method
        self.blocks = [method.read(document).sequences for document in train.documents]
        labels, size = method.label_names, method.vocabulary.size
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
        method, blocks = self.method, self.blocks[index]
        last_start = min(method.fill(blocks, reversed(range(len(blocks)))))
        consecutive = method.fill(blocks, range(rng.integers(last_start + 1), len(blocks)))
        shuffled = rng.permutation(len(blocks))
        relevant = self.relevance[index][shuffled] >= 1
        # Relevant blocks take at most half, so that the judge sees both kinds.
        half = max(method.room // method.settings["segment_length"] // 2, 1)
        mixed = method.fill(blocks, [*shuffled[relevant][:half], *shuffled[~relevant], *shuffled])
        size = 4 * min(sum(map(len, blocks)), method.room) + 4
        return Example(_Draw(index, (consecutive, mixed), rng.permutation(len(blocks))), size)

    def _judge(self, draws: list[_Draw], estimates: dict[int, np.ndarray]) -> Tensor:
        import torch
        from torch.nn.functional import binary_cross_entropy_with_logits

        samples = [(draw.index, memory) for draw in draws for memory in draw.for_judge]
        judged = self.method.judge_tokens([(self.blocks[i], memory) for i, memory in samples])
        losses = []
        for (index, memory), logits in zip(samples, judged, strict=True):
            blocks = self.blocks[index]
            wanted = np.repeat(self.relevance[index][memory] >= 1, [len(blocks[n]) for n in memory])
            losses.append(binary_cross_entropy_with_logits(logits, logits.new_tensor(wanted)))
            estimates[index][memory] = self.method.block_scores(blocks, memory, logits)
        return torch.stack(losses)

    def _reason(self, samples: list[tuple[int, np.ndarray]]) -> Tensor:
        memories: Memories = [(self.blocks[index], memory) for index, memory in samples]
        return self.model.losses(
            self.method.reason(memories), self.train.gold[[i for i, _ in samples]]
        )

    def _intervene(self, index: int, memory: np.ndarray, relevance: np.ndarray) -> None:
        import torch

        if len(memory) < 2:
            return
        self.model.eval()
        without = [np.delete(memory, place) for place in range(len(memory))]
        with torch.no_grad():
            losses = self._reason([(index, kept) for kept in (memory, *without)]).cpu().numpy()
        self.model.train()
        rise = losses[1:] - losses[0]
        changed = relevance[memory] + (rise >= _LOSS_RISE) - (rise <= -_LOSS_FALL)
        relevance[memory] = np.clip(changed, _MIN_RELEVANCE, _MAX_RELEVANCE)

    def summed_loss(self, contents: list[Any], epoch: int) -> Tensor:
        estimates = {draw.index: self.estimates[draw.index].copy() for draw in contents}
        relevance = {draw.index: self.relevance[draw.index].copy() for draw in contents}
        judge_losses = self._judge(contents, estimates)
        samples = []
        for draw in contents:
            index, shuffled = draw.index, draw.shuffled
            relevant = shuffled[relevance[index][shuffled] >= 1]
            for rest in (np.argsort(-estimates[index], kind="stable"), shuffled):
                samples.append((index, self.method.fill(self.blocks[index], [*relevant, *rest])))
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
