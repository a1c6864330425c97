"""The work that is timed, and the targets that it is held to."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from longdoc.methods.settings import Settings

# bert-base-uncased tokens at every twentieth of Hyperpartisan's 645 articles, shortest to longest.
_HYPERPARTISAN = (
    *(19, 120, 172, 225, 268, 303, 347, 381, 424, 485, 528),
    *(608, 674, 751, 868, 967, 1048, 1219, 1530, 1955, 6841),
)
OURS, PAPER, STOCK, FLOOR = "longdoc", "paper", "stock", "floor"
STOCK_ONEDNN = "stock_onednn"  # joins `stock` where longdoc uses another matrix library
# (case, contender, mode, measure)
Figure = tuple[str, str, str, str]
MODES = ("training", "inference")


@dataclass(frozen=True)
class Case:
    settings: Settings
    family: Literal["bert", "roberta", "distilbert", "modernbert"]
    length: int | None = None  # of every document; None for Hyperpartisan's lengths
    documents: int = 4  # on a CPU
    baselines: tuple[str, ...] = (PAPER, STOCK, FLOOR)
    masked_lm: bool = False
    most_layers: int | None = None
    # The papers padded each document to the full length, and recomputed activations to fit it.
    paper_pads_long: bool = False
    is_drop_in: bool = False  # longdoc is only `fast_longformer`, which computes every position

    def lengths(self, scale: int) -> list[int]:
        count = self.documents * scale
        if self.length:
            return [self.length - 2] * count
        # The middle of each of `count` equal shares: evenly spaced quantiles, not a random draw.
        shares = (np.arange(count) + 0.5) / count
        return np.interp(shares, np.linspace(0, 1, 21), _HYPERPARTISAN).astype(int).tolist()


def _longformer(**settings: int) -> Settings:
    return Settings.of("longformer", **settings)


CASES = {
    "longformer_512": Case(_longformer(), "roberta", 4096, 1, paper_pads_long=True),
    "longformer_128": Case(
        _longformer(window=128, globals=16), "roberta", 4096, 1, paper_pads_long=True
    ),
    "fast_longformer": Case(_longformer(), "roberta", 4096, 1, (STOCK,), is_drop_in=True),
    "longformer_hyperpartisan": Case(_longformer(), "roberta", paper_pads_long=True),
    "truncate": Case(Settings.of("truncate", head="pooler"), "bert"),
    "hierarchical": Case(Settings.of("hierarchical"), "roberta"),
    "tobert": Case(Settings.of("tobert"), "bert"),
    "distilbert": Case(Settings.of("truncate"), "distilbert", baselines=(STOCK, FLOOR)),
    "modernbert": Case(
        Settings.of("truncate", max_length=4096), "modernbert", baselines=(STOCK, FLOOR)
    ),
    "tapt": Case(Settings.of("truncate", max_length=128), "roberta", 128, 16, masked_lm=True),
    # Three layers, since twelve would keep 30 GB of activations at the greater length.
    "length_4096": Case(_longformer(), "roberta", 4096, 1, (), most_layers=3),
    "length_40960": Case(_longformer(max_length=40960), "roberta", 40960, 1, (), most_layers=3),
}


@dataclass(frozen=True)
class Target:
    text: str
    numerator: Figure
    denominator: Figure
    bound: float
    at_least: bool = True


def _speed(case: str, baseline: str, mode: str, bound: float) -> Target:
    ours, theirs = ((case, who, mode, "docs_per_s") for who in (OURS, baseline))
    return Target(f"{case}, {mode}: speed over {baseline}", ours, theirs, bound)


def _growth(mode: str) -> list[Target]:
    short, long = ((case, OURS, mode) for case in ("length_4096", "length_40960"))
    text = f"4,096 to 40,960 tokens, {mode}"
    return [
        Target(f"{text}: time", (*short, "docs_per_s"), (*long, "docs_per_s"), 11, False),
        Target(f"{text}: memory", (*long, "peak_bytes"), (*short, "peak_bytes"), 11, False),
    ]


TARGETS = [
    _speed("longformer_512", STOCK, "training", 2.5),
    _speed("longformer_512", STOCK, "inference", 2),
    _speed("fast_longformer", STOCK, "training", 2.5),
    _speed("fast_longformer", STOCK, "inference", 2),
    *(_speed(case, FLOOR, mode, 0.7) for case in CASES for mode in MODES),
    *(_speed(case, STOCK, mode, 1.2) for case in ("distilbert", "modernbert") for mode in MODES),
    Target(
        "longformer_512: saved activations over stock",
        ("longformer_512", OURS, "training", "saved_bytes"),
        ("longformer_512", STOCK, "training", "saved_bytes"),
        0.35,
        at_least=False,
    ),
    _speed("longformer_hyperpartisan", PAPER, "training", 10),
    Target(
        "longformer_hyperpartisan, training: time over truncate",
        ("truncate", OURS, "training", "docs_per_s"),
        ("longformer_hyperpartisan", OURS, "training", "docs_per_s"),
        2.5,
        at_least=False,
    ),
    *(
        _speed(c, STOCK, mode, 1.15)
        for c in ("truncate", "hierarchical", "tobert")
        for mode in MODES
    ),
    _speed("tapt", STOCK, "training", 1.25),
    *(target for mode in MODES for target in _growth(mode)),
]
