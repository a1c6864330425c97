"""The jobs that measure quality against how much is read, and how many documents are labelled."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from longdoc.base.lengths import where_tokens_end
from longdoc.jobs.fit import split_of
from longdoc.methods.interface import Split
from longdoc.methods.ngram.stack import Stack
from longdoc.methods.ngram.views import WORDS
from longdoc.stats.folds import sample_of_groups
from longdoc.stats.intervals import f1_difference, f1_interval
from longdoc.stats.metrics import decide, micro_f1
from longdoc.study.corpus import Gold
from longdoc.study.project import Project
from longdoc.study.runs import (
    CURVE_LENGTHS,
    CURVE_SHARES,
    MOST_DOCUMENTS_IN_CURVE,
    Curve,
    Point,
    judging_splits,
    write_curve,
)

log = logging.getLogger(__name__)
_LEAST_SHARE_CUT = 0.02
_FEWEST_DOCUMENTS = 10
Scores = dict[str, np.ndarray]  # held out, by split


def _held_out(gold: Gold, train: Split, dev: Split, share: float = 1) -> Scores:
    return Stack.fit(gold.task, [WORDS], train, dev, share)[1]


def _curve(
    gold: Gold, train: Split, dev: Split, parts: Iterable[tuple[int, float, Scores]]
) -> Curve:
    whole, is_sampled = _held_out(gold, train, dev), len(train.gold) < gold.counts["train"]
    names = ["dev"] if is_sampled else judging_splits(gold, [whole])
    truth, groups = (np.concatenate([of(n) for n in names]) for of in (gold.matrix, gold.groups))

    def predicted(scores: Scores) -> np.ndarray:
        return decide(np.vstack([scores[name] for name in names]), gold.task)

    with_whole, points = predicted(whole), []
    for amount, share_cut, scores in parts:
        predictions = predicted(scores)
        loss = f1_difference(truth, with_whole, predictions, groups)
        points.append(Point(amount, share_cut, f1_interval(truth, predictions, groups), loss))
        log.info("at %s: %.1f", f"{amount:,}", 100 * points[-1].quality.estimate)
    most_frequent = np.arange(truth.shape[1]) == train.gold.sum(0).argmax()
    return Curve(
        points,
        whole=f1_interval(truth, with_whole, groups),
        majority=micro_f1(truth, np.broadcast_to(most_frequent, truth.shape)),
        trained_on=len(train.gold),
        scored_on={name: gold.counts[name] for name in names},
        is_sampled=is_sampled,
    )


def _cut(split: Split, ends: np.ndarray) -> Split:
    texts = [text[:end] for text, end in zip(split.texts, ends, strict=True)]
    return Split(split.name, lambda: texts, split.gold, split.groups)


def _length_curve(gold: Gold) -> Curve:
    train, dev = split_of(gold, "train"), split_of(gold, "dev")
    train = train.part(sample_of_groups(train.groups, MOST_DOCUMENTS_IN_CURVE / len(train.gold)))
    ends = [
        np.array([where_tokens_end(t, CURVE_LENGTHS) for t in split.texts])
        for split in (train, dev)
    ]
    sizes = np.array([len(text) for split in (train, dev) for text in split.texts])

    def parts() -> Iterator[tuple[int, float, Scores]]:
        for tokens, train_ends, dev_ends in zip(CURVE_LENGTHS, ends[0].T, ends[1].T, strict=True):
            if (share := float(np.mean(np.r_[train_ends, dev_ends] < sizes))) >= _LEAST_SHARE_CUT:
                yield tokens, share, _held_out(gold, _cut(train, train_ends), _cut(dev, dev_ends))

    return _curve(gold, train, dev, parts())


def _learning_curve(gold: Gold) -> Curve:
    train, dev = split_of(gold, "train"), split_of(gold, "dev")
    counts = {share: int(sample_of_groups(train.groups, share).sum()) for share in CURVE_SHARES}
    parts = (
        (count, 1 - count / len(train.gold), _held_out(gold, train, dev, share))
        for share, count in counts.items()
        if _FEWEST_DOCUMENTS <= count < len(train.gold)
    )
    return _curve(gold, train, dev, parts)


def measure_curve(project: Project, corpus: str, name: str) -> None:
    measure = {"length": _length_curve, "learning": _learning_curve}[name]
    write_curve(project.paths.curve(corpus, name), measure(Gold(project, corpus)))
