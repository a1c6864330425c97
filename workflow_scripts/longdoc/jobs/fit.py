"""The jobs that fit, cross-validate and refit any method that needs no GPU."""

import logging
import math
import time
from functools import partial
from typing import Any

import numpy as np

from longdoc.base.files import remove, write_record
from longdoc.base.formats import REFIT_FORMAT
from longdoc.base.host import cpu_name, granted_cores, peak_resident_bytes, reset_peak_resident
from longdoc.errors import LongdocError
from longdoc.methods.code_digest import code_digest
from longdoc.methods.interface import Method, Split
from longdoc.methods.registry import blaming, checked_scores
from longdoc.methods.saved import load_model, save_model
from longdoc.methods.settings import Settings
from longdoc.stats.folds import FOLDS, dev_folds, fold_numbers
from longdoc.stats.metrics import evaluate
from longdoc.stats.score_files import write_score_file
from longdoc.study import exported
from longdoc.study.corpus import Gold, read_texts
from longdoc.study.project import Project
from longdoc.study.run_lock import run_lock
from longdoc.study.runs import (
    CROSS_VALIDATED,
    current_refit,
    held_out_scores,
    read_run,
    source_digest,
    splits_to_train_on,
    write_held_out,
    write_run,
)

log = logging.getLogger(__name__)


def split_of(gold: Gold, name: str) -> Split:
    texts = partial(read_texts, gold.project.paths, gold.corpus, name)
    return Split(name, texts, gold.matrix(name), gold.groups(name))


def keep_model(gold: Gold, method: Method, settings: Settings, seed: int) -> None:
    """Save a run's model, if the config keeps weights."""
    if gold.project.config.keep_weights:
        folder = gold.project.paths.run_model(gold.corpus, settings.name, seed)
        columns = gold.description.get("text_columns")
        save_model(folder, method, settings, gold.task, gold.labels, columns)


def fit(project: Project, corpus: str, run: str, seed: str) -> None:
    gold, record = Gold(project, corpus), project.paths.metrics(corpus, run, seed)
    settings = project.runs[corpus, run]
    with run_lock(project.paths, record, gold.description["digest"]), blaming(settings.method):
        if not record.exists():
            _fit(gold, settings, int(seed))


def _fit(gold: Gold, settings: Settings, seed: int) -> None:
    method = settings.new_method(gold.task, gold.labels)
    code_digest(settings.kind)  # cached now, in case the code is edited during the run
    reset_peak_resident()  # other jobs may have run in this process
    started = time.perf_counter()
    method.fit(split_of(gold, "train"), split_of(gold, "dev"), seed)
    trained, scores = time.perf_counter(), {}
    for split in gold.scored_splits:
        raw = method.scores(split_of(gold, split).texts)
        scores[split] = checked_scores(settings.method, raw, gold.counts[split], len(gold.labels))
    record = method.training_record()
    record["cost"] = {
        "device": cpu_name(),
        "processes": 1,
        "threads": granted_cores(),
        "precision": "fp32",
        "train_seconds": trained - started,
        "train_docs_per_s": gold.counts["train"] / (trained - started),
        "predict_docs_per_s": sum(map(len, scores.values())) / (time.perf_counter() - trained),
        "peak_memory_bytes": peak_resident_bytes(),
        **record["cost"],
    }
    held_out = {
        split: checked_scores(settings.method, raw, gold.counts[split], len(gold.labels))
        for split, raw in method.held_out_scores().items()
    }
    keep_model(gold, method, settings, seed)
    write_run(gold, settings, seed, scores, held_out, **record)


def _out_of_fold(
    gold: Gold, settings: Settings, seed: int, needs_dev: bool
) -> dict[str, np.ndarray]:
    """Return out-of-fold scores by split. Each fold tunes on dev, less the part that it scores."""
    splits = {name: split_of(gold, name) for name in ("train", "dev")}
    folds = {"train": fold_numbers(splits["train"].gold, splits["train"].groups, FOLDS)}
    if (count := folds["train"].max() + 1) < 2:
        return {}
    if needs_dev and gold.counts["dev"] > 1:
        folds["dev"] = dev_folds(splits["dev"].gold, splits["dev"].groups) % count
    scores = {name: np.zeros(splits[name].gold.shape, np.float32) for name in folds}
    for fold in range(count):
        log.info("%s: fold %d of %d", settings.name, fold + 1, count)
        seen = splits | {name: splits[name].part(folds[name] != fold) for name in folds}
        method = settings.new_method(gold.task, gold.labels)
        method.fit(seen["train"], seen["dev"], seed)
        for name, numbers in folds.items():
            if texts := splits[name].part(numbers == fold).texts:
                scores[name][numbers == fold] = checked_scores(
                    settings.method, method.scores(texts), len(texts), len(gold.labels)
                )
    return scores


def cross_validate(project: Project, corpus: str, run: str, seed: int | str) -> None:
    """Store out-of-fold scores for a finished run, at the cost of about four fits."""
    gold, settings, scores = Gold(project, corpus), project.runs[corpus, run], {}
    known = held_out_scores(project.paths, corpus, run, seed, len(gold.labels))
    if "train" not in known:
        with blaming(settings.method):
            scores = _out_of_fold(gold, settings, int(seed), needs_dev="dev" not in known)
    file = project.paths.run(corpus, run, seed) / CROSS_VALIDATED
    if scores:
        write_held_out(file, gold, scores)
    elif not file.exists():  # a file with no rows shows that there was nothing to add
        write_score_file(file, {"train": np.zeros((0, len(gold.labels)))}, gold.task)


def refit(project: Project, corpus: str, run: str, seed: int | str) -> None:
    """Refit a run of a method that is not neural, unless its refit is up to date."""
    gold, settings, paths = Gold(project, corpus), project.runs[corpus, run], project.paths
    if not settings.kind.can_refit:
        raise LongdocError(f"the method '{settings.method}' cannot be refitted by this job.")
    if current_refit(paths, corpus, run, seed):
        return
    digest = source_digest(paths, corpus, run, seed)
    with run_lock(paths, paths.refit(corpus, run, seed), digest):
        if not current_refit(paths, corpus, run, seed):
            _refit(gold, settings, int(seed))


def _all_documents(gold: Gold, splits: list[str]) -> Split:
    return Split(
        "+".join(splits),
        lambda: [text for s in splits for text in read_texts(gold.project.paths, gold.corpus, s)],
        np.concatenate([gold.matrix(split) for split in splits]),
        np.concatenate([gold.groups(split) for split in splits]),
    )


def _refit(gold: Gold, settings: Settings, seed: int) -> None:
    paths, splits = gold.project.paths, splits_to_train_on(gold.project.paths, gold.corpus)
    metrics = paths.metrics(gold.corpus, settings.name, seed)
    if not (folder := exported.model_of(paths, metrics)):
        raise LongdocError(
            f"{metrics.parent.absolute()} has no model to refit: it was deleted, or the run was "
            "made without keep_weights. Delete that folder to train the run again."
        )
    started = time.perf_counter()
    method, _ = load_model(folder)
    method.recall_choices(read_run(metrics))
    method.refit(_all_documents(gold, splits), seed)
    details: dict[str, Any] = {"seconds": time.perf_counter() - started}
    details |= method.refit_record()
    if details.get("splits") == ["train"]:
        details["documents"] = gold.counts["train"]
    scores = None if "test" in splits else method.scores(split_of(gold, "test").texts)
    write_refit(gold, settings, seed, method, scores, **details)


def write_refit(
    gold: Gold,
    settings: Settings,
    seed: int,
    method: Method,
    test_scores: np.ndarray | None,
    **details: Any,
) -> None:
    """Write the refitted model, any test predictions, and last the record."""
    paths, run = gold.project.paths, (gold.corpus, settings.name, seed)
    file, splits = paths.refit(*run), splits_to_train_on(gold.project.paths, gold.corpus)
    remove(file)  # an earlier record must never describe this model
    remove(predictions := file.with_name("predictions.parquet"))
    columns = gold.description.get("text_columns")
    save_model(file.with_name("model"), method, settings, gold.task, gold.labels, columns)
    record = {"splits": splits, "documents": sum(gold.counts[s] for s in splits), **details}
    if test_scores is not None:
        write_score_file(predictions, {"test": test_scores}, gold.task, {"test": gold.ids("test")})
        measured = evaluate(gold.matrix("test"), test_scores, gold.task)
        record["metrics"] = {"test": {k: v for k, v in measured.items() if not math.isnan(v)}}
    write_record(file, REFIT_FORMAT, record | {"data_digest": source_digest(paths, *run)})
