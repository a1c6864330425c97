"""The record of a finished run: its predictions, and then `metrics.json`."""

import math
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import longdoc
from longdoc.files import read_record, write_record
from longdoc.inputs.backbones import fetched_revision
from longdoc.scoring.code_digest import code_digest
from longdoc.scoring.gold import Gold
from longdoc.scoring.held_out import OWN, write_held_out
from longdoc.scoring.metrics import THRESHOLD, best_threshold, decide, evaluate, micro_f1
from longdoc.scoring.score_files import read_score_file, write_score_file
from longdoc.study.registry import method_class
from longdoc.study.settings import Settings, backbone_slug

FORMAT = 1
_PACKAGES = ("torch", "transformers", "accelerate", "tokenizers", "scikit-learn", "numpy")


def _provenance() -> dict[str, Any]:
    versions = {"longdoc": longdoc.__version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    checkout, commit = Path(longdoc.__file__).parents[2], None
    if (checkout / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(FileNotFoundError):
            commit = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
    return {"versions": versions, "commit": commit.strip() if commit else None}


def _metrics(gold: Gold, scores: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    parts = {split: (gold.matrix(split), scores[split]) for split in scores}
    if (long := gold.is_long("test")).any():
        parts["test_long"] = (parts["test"][0][long], scores["test"][long])
    measured = {split: evaluate(*pair, gold.task) for split, pair in parts.items()}
    if gold.task == "multilabel":
        threshold = best_threshold(*parts["dev"], gold.task, THRESHOLD)
        measured["dev"]["tuned_threshold"] = threshold
        for split, (truth, part) in parts.items():
            measured[split]["micro_f1_tuned"] = micro_f1(truth, decide(part, gold.task, threshold))
    return {
        split: {name: value for name, value in values.items() if not math.isnan(value)}
        for split, values in measured.items()
    }


def _backbone_revision(gold: Gold, used: dict[str, Any]) -> str | None:
    paths = gold.project.paths
    if not used.get("tapt"):
        return fetched_revision(paths.backbone(backbone_slug(used["backbone"])))
    # The backbone may have been fetched again since the TAPT that this run started from.
    record = paths.tapt(gold.corpus, Settings.of(**used).pretraining().name)
    return read_record(record, FORMAT).get("backbone_revision") if record.exists() else None


def write_measurement(path: Path, gold: Gold, **content: Any) -> None:
    """Write a record under `runs/`, with the data's digest and the code's versions."""
    if "settings" in content and method_class(content["settings"]["method"]).neural:
        content["backbone_revision"] = _backbone_revision(gold, content["settings"])
    write_record(
        path, FORMAT, content | {"data_digest": gold.description["digest"], **_provenance()}
    )


def write_run(
    gold: Gold,
    settings: Settings,
    seed: int,
    scores: dict[str, np.ndarray],
    held_out: dict[str, np.ndarray] | None = None,
    **details: Any,
) -> None:
    """`held_out` are scores that no fitting or tuning saw, for "train", "dev" or both."""
    path = gold.project.paths.metrics(gold.corpus, settings.name, seed)
    record = {
        "corpus": gold.corpus,
        "run": settings.name,
        "seed": seed,
        "settings": settings.in_use(),
        "method_version": settings.kind.version,
        "code_digest": code_digest(settings.kind),
        "metrics": _metrics(gold, scores),
        **details,
    }
    ids = {split: gold.ids(split) for split in scores}
    write_score_file(path.with_name("predictions.parquet"), scores, gold.task, ids)
    write_held_out(path.with_name(OWN), gold, held_out or {})
    write_measurement(path, gold, **record)


def read_run(metrics: Path) -> dict[str, Any]:
    return read_record(metrics, FORMAT)


def device_seconds(record: dict[str, Any]) -> float:
    """What a run, or TAPT, cost to train, over all its devices."""
    return record["cost"]["train_seconds"] * record["cost"]["processes"]


def read_scores(metrics: Path, split: str, labels: int) -> np.ndarray:
    """(documents, labels). A score that was not kept reads as 0."""
    return read_score_file(metrics.with_name("predictions.parquet"), labels, [split])[split]
