"""Finds methods by name, and holds plug-ins to the interface.

A plug-in is in the entry-point group `longdoc.methods`. It is imported only when something names
it, so a broken one stops nothing else.
"""

import inspect
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pkgutil import resolve_name
from typing import Any

import numpy as np

from longdoc.errors import LongdocError, first_line, suggest
from longdoc.methods.interface import Method

log = logging.getLogger(__name__)
GROUP = "longdoc.methods"
BUILT_IN = {
    "linear": "linear:Linear",
    "ngram": "ngram.method:Ngram",
    "rerank": "rerank.method:Rerank",
    "truncate": "truncate:Truncate",
    "textrank": "textrank:TextRank",
    "random": "textrank:RandomSentences",
    "hierarchical": "hierarchical:Hierarchical",
    "tobert": "hierarchical:ToBERT",
    "plm_icd": "hierarchical:PlmIcd",
    "embed": "embed:Embed",
    "longformer": "longformer:Longformer",
    "bigbird": "longformer:BigBird",
    "cogltx": "cogltx:CogLTX",
    "ensemble": "ensemble:Ensemble",
}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_RESERVED_SETTINGS = ("method", "corpora", "version")
_STAND_INS: dict[str, type[Method]] = {}


class BrokenPluginError(LongdocError):
    """A plug-in is installed, but cannot be used."""


@cache
def _entry_points() -> dict[str, list[metadata.EntryPoint]]:
    by_name: dict[str, list[metadata.EntryPoint]] = {}
    for point in metadata.entry_points(group=GROUP):
        if point.name not in BUILT_IN:
            by_name.setdefault(point.name, []).append(point)
    return by_name


def method_names() -> list[str]:
    return [*BUILT_IN, *sorted({*_entry_points(), *_STAND_INS})]


def is_plugin(name: str) -> bool:
    return name not in BUILT_IN


def _fault(name: str, kind: Any) -> str | None:
    if not _NAME.fullmatch(name):
        return "its name must be of letters, digits, '_', '.' and '-'"
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        return "it is not a subclass of longdoc.Method"
    if inspect.isabstract(kind):
        return f"it lacks {', '.join(sorted(kind.__abstractmethods__))}"
    if not isinstance(kind.defaults, dict) or set(kind.defaults) & set(_RESERVED_SETTINGS):
        return f"`defaults` must be a dict without the keys {', '.join(_RESERVED_SETTINGS)}"
    try:
        json.dumps([kind.version, kind.defaults], sort_keys=True)
    except (TypeError, ValueError) as error:
        return f"`version` and `defaults` must hold plain numbers and text ({error})"
    return None


@cache
def _plugin(name: str) -> type[Method]:
    points = _entry_points()[name]
    packages = " and ".join(point.dist.name if point.dist else point.value for point in points)
    try:
        kind = points[0].load()
        fault = "both define it" if len(points) > 1 else _fault(name, kind)
    except (Exception, SystemExit) as error:  # importing runs the plug-in's own code
        fault = f"importing {points[0].value} raised {type(error).__name__}: {first_line(error)}"
    if fault:
        raise BrokenPluginError(
            f"the method '{name}', from {packages}, does not load: {fault.rstrip('.')}. "
            "Correct or reinstall that package, or use another method."
        )
    return kind


def method_class(name: str) -> type[Method]:
    if name in BUILT_IN:
        return resolve_name(f"longdoc.methods.{BUILT_IN[name]}")
    if name in _entry_points():
        return _plugin(name)
    if name in _STAND_INS:
        return _STAND_INS[name]
    raise LongdocError(
        f"unknown method '{name}'. {suggest(name, method_names())} A method from another package "
        "needs that package installed beside longdoc."
    )


def describe_plugin(name: str) -> dict[str, Any]:
    kind = method_class(name)
    return {"version": kind.version, "defaults": kind.defaults, "neural": kind.neural}


def expect_plugin(name: str, description: dict[str, Any]) -> None:
    """Check, in a job, that a plug-in matches its description, or register a stand-in for it."""
    # A locked environment lacks the plug-in. The stand-in lets its runs keep their names.
    if name not in _entry_points():
        base = (
            resolve_name("longdoc.methods.neural:NeuralMethod") if description["neural"] else Method
        )
        _STAND_INS[name] = type(name, (base,), description)
    elif json.loads(json.dumps(describe_plugin(name))) != description:
        raise LongdocError(
            f"the method '{name}' changed its version or defaults while the workflow ran. "
            "Start the workflow again."
        )


@contextmanager
def blaming(method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, LongdocError) or not is_plugin(method):
            raise
        log.info("the traceback of '%s'", method, exc_info=True)
        raise LongdocError(
            f"the method '{method}' failed with {type(error).__name__}: "
            f"{first_line(error).rstrip('.')}. Correct its package, or use another method."
        ) from error


def checked_scores(method: str, scores: Any, documents: int, labels: int) -> np.ndarray:
    scores = np.asarray(scores)
    if scores.shape != (documents, labels):
        raise LongdocError(
            f"the method '{method}' gave scores of shape {scores.shape} for {documents} documents "
            f"and {labels} labels. `scores` must give a row for each document and a column for "
            "each label, even where there are two."
        )
    if not ((scores >= 0) & (scores <= 1)).all():
        raise LongdocError(
            f"the method '{method}' gave scores that are not between 0 and 1 (from "
            f"{scores.min():g} to {scores.max():g}). `scores` must give values in that range."
        )
    return scores if scores.dtype.kind == "f" else scores.astype(float)
