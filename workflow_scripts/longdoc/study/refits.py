"""A run's refit: its model, trained again on all labelled documents but a named test set."""

import json
from pathlib import Path
from typing import Any

from longdoc.files import file_digest, read_record, short_hash
from longdoc.method import Method
from longdoc.study import exported
from longdoc.study.paths import Paths

FORMAT = 1


def can_be_refitted(kind: type[Method]) -> bool:
    return kind.neural or kind.can_refit


def _data(paths: Paths, corpus: str) -> tuple[str, list[str]]:
    """The data's digest, and the splits that the user named: all, if the data does not say."""
    # The description is copied from the manifest, so it may lag behind, or travel without it.
    manifest = paths.manifest(corpus)
    facts = json.loads((manifest if manifest.exists() else paths.description(corpus)).read_bytes())
    return facts["digest"], sorted(facts.get("named_splits", facts["counts"].keys() - {"train"}))


def splits_to_train_on(paths: Paths, corpus: str) -> list[str]:
    return ["train", "dev"] + ([] if "test" in _data(paths, corpus)[1] else ["test"])


def source_digest(paths: Paths, corpus: str, run: str, seed: int | str) -> str:
    """Changes with the data, the splits that the user named, and each training of the run."""
    return short_hash([*_data(paths, corpus), file_digest(paths.metrics(corpus, run, seed))])


def current_refit(paths: Paths, corpus: str, run: str, seed: int | str) -> dict[str, Any] | None:
    """The refit's record, unless it is stale, or its model is neither beside it nor exported."""
    file = paths.refit(corpus, run, seed)
    needed = file, paths.metrics(corpus, run, seed), paths.description(corpus)
    if not all(map(Path.exists, needed)):
        return None
    record = read_record(file, FORMAT)
    is_fresh = record["data_digest"] == source_digest(paths, corpus, run, seed)
    return record if is_fresh and exported.model_of(paths, file) else None
