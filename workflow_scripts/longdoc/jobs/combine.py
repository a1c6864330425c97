"""The job that makes an ensemble from its members' finished runs, with one seed."""

import logging
import time
from pathlib import Path
from typing import Any

from longdoc.base.files import file_digest, remove
from longdoc.base.host import granted_cores
from longdoc.base.limits import BEST_KEPT, KEEP_ALL_UP_TO
from longdoc.errors import LongdocError
from longdoc.jobs.fit import keep_model, split_of
from longdoc.methods.ensemble import Ensemble, Member
from longdoc.methods.settings import Settings
from longdoc.study.corpus import Gold
from longdoc.study.exported import model_of
from longdoc.study.project import Project
from longdoc.study.run_lock import run_lock
from longdoc.study.runs import (
    changed_members,
    device_seconds,
    held_out_scores,
    judging_splits,
    read_run,
    read_scores,
    write_run,
)

log = logging.getLogger(__name__)


def combine(project: Project, corpus: str, run: str, seed: int | str) -> None:
    """Make the ensemble's run, unless it is finished and its members have not changed."""
    paths, gold = project.paths, Gold(project, corpus)
    record, settings = paths.metrics(corpus, run, seed), project.runs[corpus, run]
    if record.exists() and not changed_members(paths, corpus, record):
        return
    with run_lock(paths, record, gold.description["digest"]):
        if not record.exists() or changed_members(paths, corpus, record):
            _combine(gold, settings, int(seed))


def _finished_run(gold: Gold, file: Path) -> dict[str, Any]:
    if not file.exists() or not file.with_name("predictions.parquet").exists():
        raise LongdocError(
            f"the ensemble needs the run {file.parent}, which is missing or incomplete. Delete "
            "what is left of that folder, and start again to train it."
        )
    record = read_run(file)
    if record["data_digest"] != gold.description["digest"]:
        raise LongdocError(
            f"{file} was trained on other data than the rest of {gold.corpus}. "
            "Move its folder out of runs/ to retrain it."
        )
    return record


def _member(gold: Gold, file: Path, record: dict[str, Any]) -> Member:
    paths, place = gold.project.paths, (gold.corpus, record["run"], record["seed"])
    held_out = held_out_scores(paths, *place, len(gold.labels))
    if "dev" not in held_out:  # it was tuned on the dev set, but not trained on it
        held_out["dev"] = read_scores(file, "dev", len(gold.labels))
    return Member(record["run"], paths.run_model(*place), held_out)


def _cost(
    gold: Gold, records: list[dict[str, Any]], used: list[str], seconds: float
) -> dict[str, Any]:
    """Return the cost: training counts every member, and predicting only those with a weight."""
    costs = [record["cost"] for record in records]
    predicting = [record["cost"] for record in records if record["run"] in used]
    seconds += sum(map(device_seconds, records))
    return {
        "device": " and ".join(dict.fromkeys(cost["device"] for cost in costs)),
        "processes": 1,
        "threads": granted_cores(),
        "precision": " and ".join(dict.fromkeys(cost["precision"] for cost in costs)),
        "train_seconds": seconds,
        "train_docs_per_s": gold.counts["train"] / seconds,
        "predict_docs_per_s": 1 / sum(1 / cost["predict_docs_per_s"] for cost in predicting),
        "peak_memory_bytes": max(cost["peak_memory_bytes"] or 0 for cost in costs),
    }


def _save(gold: Gold, settings: Settings, seed: int, method: Ensemble) -> None:
    paths, folders = gold.project.paths, [member.folder for member in method.members]
    if lost := [f.parent for f in folders if model_of(paths, f.with_name("metrics.json")) != f]:
        log.warning(
            "warning: %s has scores and no model, since the model of %s was deleted, damaged or "
            "not kept. Delete the folder of that member's run to train it again.",
            *(paths.run(gold.corpus, settings.name, seed), " and ".join(map(str, lost))),
        )
    else:
        keep_model(gold, method, settings, seed)


def _combine(gold: Gold, settings: Settings, seed: int) -> None:
    project, corpus, labels = gold.project, gold.corpus, len(gold.labels)
    paths, started = project.paths, time.perf_counter()
    files = project.member_metrics(corpus, settings, seed)
    records = [_finished_run(gold, file) for file in files]
    method = settings.new_method(gold.task, gold.labels)
    assert isinstance(method, Ensemble)
    method.members = [_member(gold, *pair) for pair in zip(files, records, strict=True)]
    method.fitted_on = judging_splits(gold, [member.held_out for member in method.members])
    method.kept = BEST_KEPT if labels > KEEP_ALL_UP_TO else None
    method.fit(split_of(gold, "train"), split_of(gold, "dev"), seed)

    file_of = {record["run"]: file for file, record in zip(files, records, strict=True)}
    used = [member.run for member in method.members]
    scores = {
        split: method.combined([read_scores(file_of[run], split, labels) for run in used])
        for split in gold.scored_splits
    }
    details = method.training_record()
    log.info("weights: %s", details["selected"]["weights"])
    details["cost"] = _cost(gold, records, used, time.perf_counter() - started)
    details["members"] = [
        {key: record[key] for key in ("run", "seed", "selected", "curve")}
        | {"sha256": file_digest(file)}
        for file, record in zip(files, records, strict=True)
    ]

    place = corpus, settings.name, seed
    for outdated in (paths.metrics(*place), paths.refit(*place).parent, paths.run_model(*place)):
        remove(outdated)
    if project.config.keep_weights:
        _save(gold, settings, seed, method)
    write_run(gold, settings, seed, scores, method.held_out_scores(), **details)
