"""Copies the recommended run's model, refitted if it was, to `model/`, and records the choice."""

import copy
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from longdoc.errors import LongdocError
from longdoc.files import atomic, link_or_copy, write_record
from longdoc.report.comparison.assessing import assess
from longdoc.report.comparison.exported_model import ExportedModel
from longdoc.report.comparison.model_card import model_card
from longdoc.report.recommendation import FORMAT, recommend
from longdoc.report.results import Results
from longdoc.scoring import assessment
from longdoc.scoring.gold import Gold
from longdoc.study import exported
from longdoc.study.grid import Arm
from longdoc.study.paths import Paths
from longdoc.study.project import Project
from longdoc.study.refits import can_be_refitted, current_refit

_CARD = "longdoc.json"


def _runs(results: Results, arm: Arm) -> dict[int, Path]:
    """Each finished seed's folder, the best on the dev set first."""
    records = sorted(results.records(arm), key=lambda r: -r["metrics"]["dev"]["micro_f1"])
    paths = results.project.paths
    return {r["seed"]: paths.run(arm.corpus, arm.settings.name, r["seed"]) for r in records}


def _best_seed_with_model(results: Results, arm: Arm) -> int | None:
    paths = results.project.paths
    for seed, run in _runs(results, arm).items():
        has_own = exported.model_of(paths, run / "metrics.json")
        if has_own or current_refit(paths, arm.corpus, arm.settings.name, seed):
            return seed
    return None


def choose(project: Project) -> tuple[Arm, int, str]:
    """The arm, the seed and the reason, from the runs whose model still exists."""
    study = project.config.recommend
    assert study
    exported.record_earlier_export(project.paths)
    results = Results(project)
    arm, reason = recommend(results, study)
    best_seed, best_run = next(iter(_runs(results, arm).items()))
    retrain = f"Delete {best_run.relative_to(project.paths.root)} to train that again."
    if (seed := _best_seed_with_model(results, arm)) is not None:
        if seed != best_seed:
            reason += (
                f" The model is that of seed {seed}, since the model of the best seed, "
                f"{best_seed}, was not kept. {retrain}"
            )
        return arm, seed, reason

    seeds = {other: _best_seed_with_model(results, other) for other in project.arms[study]}
    kept = {other: seed for other, seed in seeds.items() if seed is not None}
    if not kept:
        raise LongdocError(
            f"no run of {study} has a model: each was deleted, or made without keep_weights. "
            f"Delete {best_run.absolute()} to train the best one again."
        )
    narrowed = copy.copy(project)
    narrowed.arms = project.arms | {study: list(kept)}
    second, reason = recommend(Results(narrowed), study)
    reason = reason.replace(" No other method was run.", "")
    reason += (
        f" Only methods that still have a model were considered. Otherwise the choice would be "
        f"{arm.label}. {retrain}"
    )
    return second, kept[second], reason


def _export(paths: Paths, made_by: Path, assessed: str, model_card: str) -> None:
    """Replace the files of the last export, and carry over those that the user added."""
    source, unchanged = exported.model_of(paths, made_by), exported.unchanged_files(paths.model)
    assert source
    theirs = exported.users_files(paths.model)
    own = (
        unchanged - {*exported.MODEL_CARDS} if source == paths.model else exported.files_in(source)
    )
    # Its checksum makes a copy that lacks the assessment fail to load, and not score differently.
    card = json.loads((source / _CARD).read_bytes())
    checksum = {assessment.FILE: hashlib.sha256(assessed.encode()).hexdigest()}
    card["sha256"] = card.get("sha256", {}) | checksum
    written = {
        _CARD: json.dumps(card, indent=1, ensure_ascii=False) + "\n",
        assessment.FILE: assessed,
    }
    free = [name for name in exported.MODEL_CARDS if name not in {*theirs, *own}]
    written |= dict.fromkeys(free[:1], model_card)
    if exported.is_exported(paths, made_by) and all(
        name in unchanged and (paths.model / name).read_bytes() == text.encode()
        for name, text in written.items()
    ):
        return
    names = sorted({*own, *written})
    if clash := next((name for name in theirs if name in names), None):
        raise LongdocError(
            f"{(paths.model / clash).absolute()} is not as longdoc wrote it, and the recommended "
            "model would replace it. Move it away, or delete it if it is damaged."
        )
    with atomic(paths.model) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            if name in written:
                (scratch / name).write_bytes(written[name].encode())
            else:
                shutil.copy2(source / name, scratch / name)
        exported.write_export_record(scratch, made_by, names)
        for name in theirs:
            file, target = paths.model / name, scratch / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if file.is_symlink():
                target.symlink_to(file.readlink())
            else:
                link_or_copy(file, target)


def _training_documents(gold: Gold, arm: Arm, refit: dict[str, Any] | None) -> str:
    """A sentence on what the exported model learned from, where the run's figures do not say."""
    if not can_be_refitted(arm.settings.kind):
        return (
            f" The model was trained on the {gold.counts['train']:,} documents of the training set "
            f"alone, since longdoc cannot refit the plug-in method '{arm.settings.method}'."
        )
    if not refit or refit["splits"] == ["train"]:
        return ""
    count = f"{refit['documents']:,}"
    documents = f"all {count} labelled documents"
    if "test" not in refit["splits"]:
        documents = f"the {count} documents of the training and dev sets"
    sentence = f" The exported model was then refitted on {documents}."
    if kept := refit.get("members_not_refitted"):
        sentence += f" Of its members, {len(kept)} stayed as trained on the training set."
    return sentence


def write_recommendation(project: Project) -> None:
    paths = project.paths
    exported.check_model_folder(paths)
    arm, seed, reason = choose(project)
    gold, run = Gold(project, arm.corpus), (arm.corpus, arm.settings.name, seed)
    refit = current_refit(paths, *run)
    made_by = paths.refit(*run) if refit else paths.metrics(*run)
    reason += _training_documents(gold, arm, refit)
    if exported.model_of(paths, made_by) == paths.model:
        reason += " Its run's model is gone or damaged, so the copy in model/ was kept."
    choice = {"corpus": arm.corpus, "setting": arm.label, "run": arm.settings.name, "seed": seed}
    splits = refit["splits"] if refit else ["train"]
    training = {
        "trained_on": splits,
        "documents": refit["documents"] if refit else gold.counts["train"],
        "refitted": splits != ["train"],
    }
    record = choice | training | {"reason": reason}
    model = ExportedModel(gold, record)
    assessed = assess(model)
    _export(paths, made_by, assessed.as_json(), model_card(model, assessed))
    write_record(paths.recommendation, FORMAT, record)
