"""The job that refits a run's model on all labelled documents but a test set that was named."""

import math
import time
from typing import Any

import numpy as np

from longdoc.cluster.claim import claim
from longdoc.corpora.store import read_texts
from longdoc.errors import LongdocError
from longdoc.files import remove, write_record
from longdoc.jobs.fit import split_of
from longdoc.method import Method, Split
from longdoc.methods.ensemble import Ensemble
from longdoc.saved import load_model, save_model
from longdoc.scoring.gold import Gold
from longdoc.scoring.metrics import evaluate
from longdoc.scoring.record import read_run
from longdoc.scoring.score_files import write_score_file
from longdoc.study import exported, refits
from longdoc.study.project import Project
from longdoc.study.settings import Settings


def refit(project: Project, corpus: str, run: str, seed: int | str) -> None:
    """For a method that is not neural. Does nothing if the refit is up to date."""
    gold, settings, paths = Gold(project, corpus), project.runs[corpus, run], project.paths
    if not settings.kind.can_refit:
        raise LongdocError(f"the method '{settings.method}' cannot be refitted by this job.")
    if refits.current_refit(paths, corpus, run, seed):
        return
    digest = refits.source_digest(paths, corpus, run, seed)
    with claim(paths, paths.refit(corpus, run, seed), digest):
        if not refits.current_refit(paths, corpus, run, seed):
            _refit(gold, settings, int(seed))


def _all_documents(gold: Gold, splits: list[str]) -> Split:
    return Split(
        "+".join(splits),
        lambda: [text for s in splits for text in read_texts(gold.project.paths, gold.corpus, s)],
        np.concatenate([gold.matrix(split) for split in splits]),
        np.concatenate([gold.groups(split) for split in splits]),
    )


def _refit(gold: Gold, settings: Settings, seed: int) -> None:
    paths, splits = gold.project.paths, refits.splits_to_train_on(gold.project.paths, gold.corpus)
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
    if isinstance(method, Ensemble):
        runs = (member.run for member in method.members)
        details["members_not_refitted"] = [r for r in runs if r not in method.refitted_members]
        if not method.refitted_members:
            details |= {"splits": ["train"], "documents": gold.counts["train"]}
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
    """The model, any predictions, and then the record."""
    paths, run = gold.project.paths, (gold.corpus, settings.name, seed)
    file, splits = paths.refit(*run), refits.splits_to_train_on(gold.project.paths, gold.corpus)
    remove(file)  # an earlier record must never describe this model
    remove(predictions := file.with_name("predictions.parquet"))
    columns = gold.description.get("text_columns")
    save_model(file.with_name("model"), method, settings, gold.task, gold.labels, columns)
    record = {"splits": splits, "documents": sum(gold.counts[s] for s in splits), **details}
    if test_scores is not None:
        write_score_file(predictions, {"test": test_scores}, gold.task, {"test": gold.ids("test")})
        measured = evaluate(gold.matrix("test"), test_scores, gold.task)
        record["metrics"] = {"test": {k: v for k, v in measured.items() if not math.isnan(v)}}
    write_record(file, refits.FORMAT, record | {"data_digest": refits.source_digest(paths, *run)})
