"""The job that fits the linear baseline, with its cost and threshold chosen on dev."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from longdoc.cluster.claim import claim
from longdoc.corpora.store import read_texts
from longdoc.host import cpu_name, granted_cores, peak_resident_bytes
from longdoc.models.linear import Linear, fit_features
from longdoc.models.saved import saving
from longdoc.models.svm import fit_weights
from longdoc.scoring.gold import Gold
from longdoc.scoring.metrics import best_threshold, decide, micro_f1
from longdoc.scoring.record import write_run
from longdoc.study.catalog import Task
from longdoc.study.project import Project
from longdoc.study.settings import Settings

log = logging.getLogger(__name__)
# The SVM's C. The usual value comes first, so that it wins a tie.
_COSTS = (1.0, 0.3, 3.0, 0.1, 10.0)
# With more labels, C is chosen on a sample of them, from every band of frequency.
_MOST_LABELS_TRIED = 128
Labelled = tuple[Sequence[str], np.ndarray]


def tune(
    train: Labelled, dev: Labelled, task: Task, ngrams: int, seed: int, processes: int = 1
) -> tuple[Linear, list[dict[str, Any]]]:
    """The best model on dev, and every trial."""
    features, rows = fit_features(train[0], ngrams, train[1].shape[1])
    dev_rows = features.transform(dev[0])

    def fit(cost: float, labels: np.ndarray) -> tuple[Linear, dict[str, Any]]:
        fitted = labels[1:] if task == "binary" else labels
        model = Linear(
            task, features, fit_weights(rows, train[1][:, fitted], cost, seed, processes)
        )
        threshold = 0.0
        if task != "multiclass":
            threshold = best_threshold(dev[1][:, fitted], model.margins(dev_rows), task, 0.0)
            # Moved into the bias, so that a score of 0.5 decides, as for every other method.
            model.weights[-1] -= threshold
        quality = micro_f1(dev[1][:, labels], decide(model.scores(dev_rows), task))
        log.info("C %g, %d labels: threshold %.3f, dev %.4f", cost, len(labels), threshold, quality)
        return model, {"c": cost, "margin_threshold": threshold, "dev": quality}

    labels = tried = np.arange(train[1].shape[1])
    if task == "multilabel" and len(labels) > _MOST_LABELS_TRIED:
        by_frequency = np.argsort(-train[1].sum(0), kind="stable")
        step = -(-len(labels) // _MOST_LABELS_TRIED)
        tried = by_frequency[step // 2 :: step]
    trials: list[dict[str, Any]] = []
    for cost in _COSTS:
        model, trial = fit(cost, tried)
        if all(trial["dev"] > other["dev"] for other in trials):
            best, best_cost = model, cost
        trials.append(trial)
    return (best if len(tried) == len(labels) else fit(best_cost, labels)[0]), trials


def fit_linear(project: Project, corpus: str, run: str, seed: str) -> None:
    gold, record = Gold(project, corpus), project.paths.metrics(corpus, run, seed)
    with claim(project.paths, record, gold.description["digest"]):
        if not record.exists():
            _fit(gold, project.runs[corpus, run], int(seed))


def _fit(gold: Gold, settings: Settings, seed: int) -> None:
    texts = {split: read_texts(gold.project.paths, gold.corpus, split) for split in gold.counts}
    train, dev = ((texts[split], gold.matrix(split)) for split in ("train", "dev"))
    started = time.perf_counter()
    model, trials = tune(train, dev, gold.task, settings.ngrams, seed, granted_cores())
    trained = time.perf_counter()
    scores = {s: model.scores(model.features.transform(texts[s])) for s in gold.scored_splits}
    cost = {
        "device": cpu_name(),
        "processes": 1,
        "threads": granted_cores(),
        "precision": "fp32",
        "train_seconds": trained - started,
        "train_docs_per_s": len(texts["train"]) / (trained - started),
        "predict_docs_per_s": sum(map(len, scores.values())) / (time.perf_counter() - trained),
        "peak_memory_bytes": peak_resident_bytes(),
        "parameters": model.weights.size,
    }
    if gold.project.config.keep_weights:
        folder = gold.project.paths.run_model(gold.corpus, settings.name, seed)
        with saving(folder, settings, gold.task, gold.labels) as scratch:
            model.save(scratch)
    selected = {"c": max(trials, key=lambda trial: trial["dev"])["c"]}
    write_run(gold, settings, seed, scores, selected=selected, curve=trials, cost=cost)
