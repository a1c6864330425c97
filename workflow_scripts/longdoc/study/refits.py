"""A run's refit: its model, trained again on all labelled documents but a named test set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from longdoc.files import file_digest, read_record, short_hash
from longdoc.method import Method
from longdoc.study import exported
from longdoc.study.paths import Paths

FORMAT = 1
_DESCRIPTION_FORMAT = 1


def can_be_refitted(kind: type[Method]) -> bool:
    return kind.neural or kind.can_refit


def _named_splits(description: Mapping[str, Any]) -> list[str]:
    """Data that does not say is taken to have come with all its splits."""
    return sorted(description.get("named_splits", description["counts"]))


def splits_to_train_on(description: Mapping[str, Any]) -> list[str]:
    return ["train", "dev"] + ([] if "test" in _named_splits(description) else ["test"])


def source_digest(paths: Paths, corpus: str, run: str, seed: int | str) -> str:
    """Changes with the data, the splits that the user named, and each training of the run."""
    description = read_record(paths.description(corpus), _DESCRIPTION_FORMAT)
    trained = file_digest(paths.metrics(corpus, run, seed))
    return short_hash([description["digest"], _named_splits(description), trained])


def current_refit(paths: Paths, corpus: str, run: str, seed: int | str) -> dict[str, Any] | None:
    """The refit's record, unless it is stale, or its model is neither beside it nor exported."""
    file = paths.refit(corpus, run, seed)
    needed = file, paths.metrics(corpus, run, seed), paths.description(corpus)
    if not all(map(Path.exists, needed)):
        return None
    record = read_record(file, FORMAT)
    is_fresh = record["data_digest"] == source_digest(paths, corpus, run, seed)
    return record if is_fresh and exported.model_of(paths, file) else None
