"""The cost model: a run's FLOPs, at one reference speed.

Each method says what it reads, and `benchmarks/count_flops.py` counts the same on real steps.
`cluster.prices` puts a measured speed in place of the reference, where there is one.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

from longdoc.methods.settings import Settings
from longdoc.study.catalog import CORPORA, CorpusInfo

# Of training RoBERTa-base on sequences of 512 tokens, on one GPU. Between the two speeds of
# Dai et al.'s Table 7 (6.2 and 12.1 documents of 2,260 tokens a second).
ASSUMED_TOKENS_PER_SECOND = 20_000
ASSUMED_BASIS = (
    f"a reference of {ASSUMED_TOKENS_PER_SECOND:,} tokens a second for training RoBERTa-base, "
    "which is assumed and not measured, scaled by each method's arithmetic (counted on a CPU)"
)
BASE_MODEL_BYTES = 600_000_000
LENGTH_GROUPS = 32
Basis = Literal["runs", "canary", "backbone", "assumed"]  # best first
_FLOPS_PER_CORE = 70e9
_CPU_OVERHEAD_WIDTH = 70  # a CPU's time outside matrix products equals theirs at this width
_CLASSICAL_TOKENS_PER_SECOND = 300_000
_SLOWEST_CPU_JOB_TOKENS_PER_MINUTE = 200_000
_MASKED_SHARE = 0.15
TRAINING_PASSES = 3  # the backward pass is twice the forward one


class Price(NamedTuple):
    device_seconds: float  # over all epochs and devices. Early stopping can only lower it.
    basis: Basis
    devices: frozenset[str] = frozenset()  # what the speed was measured on


class Shape(NamedTuple):
    """Of a backbone. The defaults are RoBERTa-base's."""

    layers: int = 12
    width: int = 768
    vocabulary: int = 50_265
    feed_forward: float = 8  # a layer's feed-forward weights, over width squared
    windowed_share: float = 0  # of the layers, if the backbone has local attention of its own
    window: int = 0


BASE_SHAPE = Shape()
# For pricing before they are fetched. Any other backbone counts as base-size until then.
KNOWN_SHAPES = {
    "google-bert/bert-base-uncased": Shape(vocabulary=30_522),
    "google/bert_uncased_L-2_H-128_A-2": Shape(2, 128, 30_522),
    "answerdotai/ModernBERT-base": Shape(22, 768, 50_368, 4.5, 2 / 3, 128),
}


def known_shape(backbone: str) -> Shape:
    return KNOWN_SHAPES.get(backbone.partition("@")[0], BASE_SHAPE)


def shape_of(config: Mapping[str, Any], layers: int, width: int) -> Shape:
    """From a backbone's config.json."""
    vocabulary = config.get("vocab_size", BASE_SHAPE.vocabulary)
    expansion = config.get("intermediate_size", 4 * width) / width
    if config.get("model_type") != "modernbert":
        return Shape(layers, width, vocabulary, 2 * expansion)
    windowed = 1 - 1 / config.get("global_attn_every_n_layers", 3)
    window = config.get("local_attention", 128)
    return Shape(layers, width, vocabulary, 3 * expansion, windowed, window)  # it has a gate


class Size(NamedTuple):
    """Of a corpus: its documents, and the mean tokens in equally large groups of them."""

    train: int
    dev: int
    test: int
    lengths: tuple[float, ...]

    @property
    def length(self) -> float:
        return sum(self.lengths) / len(self.lengths)


def published_size(corpus: str) -> Size:
    """The papers' counts, and log-normal lengths with their mean and spread."""
    info = CORPORA.get(corpus, CorpusInfo(corpus, "", "", None))
    train, dev, test, _ = info.published or (10_000, 1250, 1250, 0)
    normal = NormalDist()
    edges = (normal.inv_cdf(group / LENGTH_GROUPS) for group in range(1, LENGTH_GROUPS))
    tokens_below = [0, *(normal.cdf(edge - info.log_length_sd) for edge in edges), 1]
    scale = info.mean_tokens * LENGTH_GROUPS
    return Size(train, dev, test, tuple(scale * (b - a) for a, b in pairwise(tokens_below)))


def typical_size(corpus: str) -> tuple[int, int]:
    """Training documents and their mean tokens, as the papers give them."""
    size = published_size(corpus)
    return size.train, round(size.length)


def tokens_in_tile(window: int) -> int:
    """What a token is multiplied with, since windowed attention works on blocks of tokens."""
    return window + min(max(window // 2, 64), 256)


def _flops_per_token(shape: Shape, attended: float, tapt: bool = False) -> float:
    """Of the forward pass."""
    width = shape.width
    windowed = min(attended, tokens_in_tile(shape.window))
    attended += shape.windowed_share * (windowed - attended)
    attention = 4 * width * attended
    layer = 2 * width**2 * (4 + shape.feed_forward) + attention
    # The last layer runs only on the tokens that are read: the first, or the masked ones.
    flops = max(shape.layers - 1, 1) * layer
    if tapt:
        masked = 2 * width * (width * (2 + shape.feed_forward) + shape.vocabulary)
        flops += 6 * width**2 + attention + _MASKED_SHARE * masked
    return flops


_REFERENCE_FLOPS_PER_SECOND = (
    ASSUMED_TOKENS_PER_SECOND * TRAINING_PASSES * _flops_per_token(BASE_SHAPE, 512)
)


def document_flops(
    settings: Settings, length: float, shape: Shape, tapt: bool = False
) -> tuple[float, float]:
    """To train on a document once, and to score it."""
    kind = settings.kind
    per_token = _flops_per_token(shape, kind.tokens_attended(settings, length), tapt)
    if tapt:  # it reads whole documents, in pieces
        return TRAINING_PASSES * length * per_token, length * per_token
    trained, scored = kind.tokens_read(settings, length), kind.tokens_scored(settings, length)
    return TRAINING_PASSES * trained * per_token, scored * per_token


def documents_scored(size: Size, epochs: int, tapt: bool) -> int:
    """Dev after each epoch, then dev and test. TAPT scores dev before and after."""
    return 2 * size.dev if tapt else (epochs + 1) * size.dev + size.test


def _mean_flops(
    settings: Settings, lengths: Iterable[float], shape: Shape, tapt: bool
) -> tuple[float, float]:
    each = [document_flops(settings, length, shape, tapt) for length in lengths]
    training, scoring = (math.fsum(flops) / len(each) for flops in zip(*each, strict=True))
    return training, scoring


def run_flops(settings: Settings, size: Size, shape: Shape, tapt: bool = False) -> float:
    """From start to end. Early stopping can only lower it."""
    training, scoring = _mean_flops(settings, size.lengths, shape, tapt)
    scored = documents_scored(size, settings.epochs, tapt)
    return settings.epochs * size.train * training + scored * scoring


def epoch_flops(settings: Settings, size: Size, shape: Shape, tapt: bool = False) -> float:
    """With its pass over the dev set."""
    training, scoring = _mean_flops(settings, size.lengths, shape, tapt)
    return size.train * training + (0 if tapt else size.dev * scoring)


def assumed_price(flops: float) -> Price:
    return Price(flops / _REFERENCE_FLOPS_PER_SECOND, "assumed")


def seconds_per_run(
    settings: Settings,
    lengths: list[int],
    layers_and_width: tuple[int, int],
    cores: int | None,
    tapt: bool = False,
) -> float:
    """Roughly, on training documents of these lengths: on a GPU, or on that many CPU cores."""
    if settings.kind.combines:  # its members are runs of their own
        return 5
    if not settings.kind.neural:
        return 5 + sum(lengths) / _CLASSICAL_TOKENS_PER_SECOND
    layers, width = layers_and_width
    shape = known_shape(settings.backbone)._replace(layers=layers, width=width)
    flops = run_flops(settings, Size(len(lengths), 0, 0, tuple(lengths)), shape, tapt)
    if cores:
        return 15 + flops * (1 + _CPU_OVERHEAD_WIDTH / width) / (cores * _FLOPS_PER_CORE)
    return 15 + assumed_price(flops).device_seconds


def cpu_job_minutes(corpus: str) -> float:
    """Enough for any job that needs no GPU, such as preparing a corpus or ranking its sentences."""
    documents, length = typical_size(corpus)
    return documents * length / _SLOWEST_CPU_JOB_TOKENS_PER_MINUTE


def relative_cost(settings: Settings) -> int:
    """For ordering the runs on one corpus: the tokens read of a long document."""
    return round(sum(each.tokens_read(2000) for each in (settings, *settings.members)))
