"""Feeds the cost model with what is on disk: corpus and backbone sizes, and measured speeds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from longdoc.base.files import read_record
from longdoc.base.formats import CANARY_FORMAT
from longdoc.methods.settings import Settings, backbone_slug
from longdoc.study import canaries, costs
from longdoc.study.corpus import Gold
from longdoc.study.costs import Basis, Price, Shape, Size
from longdoc.study.project import Project
from longdoc.study.runs import device_seconds, read_run


@dataclass
class _Speeds:
    flops_per_second: list[float] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)

    def price(self, flops: float, basis: Basis) -> Price:
        seconds = flops / statistics.median(self.flops_per_second)
        return Price(seconds, basis, frozenset(self.devices))


def _group_means(lengths: np.ndarray) -> tuple[float, ...]:
    """Return the mean length in each of equally large groups, shortest first."""
    totals = np.concatenate([[0], np.sort(lengths).cumsum()])
    edges = np.linspace(0, len(lengths), costs.LENGTH_GROUPS + 1)
    means = np.diff(np.interp(edges, np.arange(len(totals)), totals)) / np.diff(edges)
    return tuple(means.tolist())


def _canary_seconds(
    record: dict[str, Any], speed: str, timed: list[float], tokens: np.ndarray
) -> np.ndarray:
    """Estimate each document's seconds: linear between the two timed, proportional outside."""
    seconds = [record["processes"] / point[speed] for point in record["speeds"]]
    nearest = np.clip(tokens, timed[0], timed[-1])
    return np.interp(nearest, timed, seconds) * tokens / nearest


class Prices:
    """Estimates of runs' cost. Each corpus and run is read once: make another to see new runs."""

    def __init__(self, project: Project) -> None:
        self.project, self.paths, self.canaries = project, project.paths, canaries.Canaries(project)
        self._sizes: dict[str, Size] = {}
        self._run_flops: dict[tuple[str, Settings, bool], float] = {}

    def size(self, corpus: str) -> Size:
        """Return a corpus's size: as the papers give it, until the corpus is prepared."""
        if corpus not in self._sizes:
            self._sizes[corpus] = self._read_size(corpus)
        return self._sizes[corpus]

    def _read_size(self, corpus: str) -> Size:
        lengths = self.paths.lengths(corpus, self.project.length_tokenizer)
        if not (self.paths.description(corpus).exists() and lengths.exists()):
            return costs.published_size(corpus)
        gold = Gold(self.project, corpus)
        train, dev = gold.counts["train"], gold.counts["dev"]
        test = sum(gold.counts.values()) - train - dev
        return Size(train, dev, test, _group_means(gold.lengths("train")))

    def _shape(self, backbone: str) -> Shape:
        path = self.paths.backbone(backbone_slug(backbone)) / "config.json"
        try:
            config = json.loads(path.read_bytes())
        except (OSError, ValueError):  # not fetched yet, or damaged, which its canary reports
            return costs.known_shape(backbone)
        return costs.shape_of(config)

    def _flops(self, corpus: str, settings: Settings, tapt: bool) -> float:
        key = corpus, settings, tapt
        if key not in self._run_flops:
            shape = self._shape(settings.backbone)
            self._run_flops[key] = costs.run_flops(settings, self.size(corpus), shape, tapt)
        return self._run_flops[key]

    @cached_property
    def _measured_speeds(self) -> dict[object, _Speeds]:
        """The speeds of finished runs, by method and backbone, and by backbone alone."""
        project = self.project
        runs = {
            record: (arm.corpus, arm.settings, False)
            for arm in project.arms_of(project.arms)
            if arm.settings.kind.neural
            for record in project.metrics_of(arm)
        }
        runs |= {
            self.paths.tapt(*key): (key[0], s, True) for key, s in project.pretrainings.items()
        }
        speeds: dict[object, _Speeds] = defaultdict(_Speeds)
        for path, (corpus, settings, tapt) in runs.items():
            if path.exists():
                record, shape = read_run(path), self._shape(settings.backbone)
                epoch = costs.epoch_flops(settings, self.size(corpus), shape, tapt)
                speed = epoch * len(record["curve"]) / device_seconds(record)
                for key in (canaries.group_of(settings, tapt), settings.backbone):
                    speeds[key].flops_per_second.append(speed)
                    speeds[key].devices.add(record["cost"]["device"])
        return dict(speeds)

    def _by_canary(self, corpus: str, settings: Settings, tapt: bool) -> Price | None:
        canary = self.canaries.of(settings, tapt)
        path = self.paths.canary(canary.name)
        if not path.exists():
            return None
        record, size, kind = read_record(path, CANARY_FORMAT), self.size(corpus), settings.kind

        def mean_seconds(speed: str, tokens_of: Callable[[Settings, float], float]) -> float:
            timed = [
                tokens_of(canary.settings, p["length"]) if "length" in p else p["tokens_read"]
                for p in record["speeds"]
            ]
            tokens = np.array([max(tokens_of(settings, length), 1) for length in size.lengths])
            pieces = np.maximum(np.array(size.lengths) / settings.max_length, 1) if tapt else 1
            return float(np.mean(pieces * _canary_seconds(record, speed, timed, tokens)))

        training = mean_seconds("train_docs_per_s", kind.tokens_read)
        if tapt:  # its canary times no scoring
            scoring = training / costs.TRAINING_PASSES
        else:
            scoring = mean_seconds("predict_docs_per_s", kind.tokens_scored)
        scored = costs.documents_scored(size, settings.epochs, tapt)
        seconds = settings.epochs * size.train * training + scored * scoring
        return Price(seconds, "canary", frozenset([record["device"]]))

    def of(self, corpus: str, settings: Settings, tapt: bool = False) -> Price:
        """Return the price of a project's neural run or TAPT, even if its corpus is not here."""
        flops = self._flops(corpus, settings, tapt)
        if alike := self._measured_speeds.get(canaries.group_of(settings, tapt)):
            return alike.price(flops, "runs")
        if price := self._by_canary(corpus, settings, tapt):
            return price
        if related := self._measured_speeds.get(settings.backbone):
            return related.price(flops, "backbone")
        return costs.assumed_price(flops)
