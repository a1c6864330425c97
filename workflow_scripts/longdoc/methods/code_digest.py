"""Notices when the seeds of one setting were run by different code."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from itertools import groupby
from pathlib import Path
from typing import Any

from longdoc.base.files import short_hash
from longdoc.methods.interface import Method

# Only these parts of longdoc can affect a result. Any part of a plug-in's package can.
_RELEVANT = tuple(
    f"longdoc.{name}."
    for name in ("base.text", "methods", "neural", "stats.metrics", "stats.folds")
)
_BOOKKEEPING = tuple(f"longdoc.methods.{name}" for name in ("registry", "saved", "settings"))
# Jobs call these on a method's behalf.
_FOR_ALL = ("longdoc.stats.metrics",)
_FOR_NEURAL = ("longdoc.neural.tokenizer", "longdoc.neural.loop")


def _source_file(module: str) -> Path | None:
    """Return a relevant module's source file, without importing it, which might load torch."""
    top, *parts = module.split(".")
    if top == "longdoc" and (module in _BOOKKEEPING or not f"{module}.".startswith(_RELEVANT)):
        return None
    package = sys.modules[top]
    places = [Path(folder, *parts) for folder in getattr(package, "__path__", [])]
    files = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
    if not parts:
        files = [Path(getattr(package, "__file__", None) or "")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _outline(node: Any) -> Any:
    """Return a syntax tree as lists and dicts, without docstrings."""
    # Unlike `ast.dump`, this leaves out empty fields, which differ between Python versions.
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


@cache
def code_digest(method: type[Method]) -> str:
    """Hash the syntax trees of a method's modules and those they import from their own packages.

    Comments, docstrings and layout make no difference.
    """
    waiting = {base.__module__ for base in method.__mro__ if issubclass(base, Method)}
    packages = {module.partition(".")[0] for module in waiting} & sys.modules.keys()
    waiting |= {*_FOR_ALL, *(_FOR_NEURAL if method.neural else ())}
    outlines = {}
    while waiting:
        module = waiting.pop()
        if module.partition(".")[0] in packages and (file := _source_file(module)):
            tree = ast.parse(file.read_bytes())
            outlines[module] = _outline(tree)
            package = module if file.stem == "__init__" else module.rpartition(".")[0]
            waiting |= set(_imports(tree, package)) - outlines.keys()
    return short_hash(outlines)


def _seed_ranges(seeds: list[int]) -> str:
    """Format seeds as ranges, such as `1-3, 5`."""
    runs = groupby(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0])
    ranges = ([seed for _, seed in run] for _, run in runs)
    return ", ".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in ranges)


def mixed_seeds(records: list[dict[str, Any]]) -> str | None:
    """Say which seeds were run by different code, or return None if none were.

    Digests are compared within one release of longdoc, since moving a file changes them. A release
    that changes a method's results raises that method's `version`.
    """
    seeds = defaultdict(list)
    first_digest: dict[object, str | None] = {}
    for record in records:
        release, digest = record.get("versions", {}).get("longdoc"), record.get("code_digest")
        version = str(record.get("method_version", 1))
        is_usual = first_digest.setdefault((release, version), digest) == digest
        seeds[version, None if is_usual else (release, digest)].append(record["seed"])
    if len(seeds) < 2:
        return None
    fact = f"seeds {' and '.join(map(_seed_ranges, seeds.values()))} were run by different code"
    versions = [version for version, _ in seeds]
    if len(set(versions)) > 1:
        return f"{fact} (versions {' and '.join(versions)} of the method)"
    return f"{fact} (under one version of the method, so the change may not affect results)"
