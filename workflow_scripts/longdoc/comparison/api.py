"""`longdoc.compare`, which runs a comparison from Python."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from longdoc.base.files import write_text
from longdoc.comparison.out_folder import check_comparison_folder
from longdoc.comparison.request import Request
from longdoc.comparison.run import run_comparison
from longdoc.errors import LongdocError, suggest
from longdoc.methods.registry import method_names
from longdoc.model.model import Model, load
from longdoc.readers.columns import id_column
from longdoc.readers.options import FileOptions
from longdoc.selection.recommendation import interval_on_test, judged
from longdoc.study.paths import Paths
from longdoc.study.results import Results
from longdoc.study.targets import STUDY

Documents: TypeAlias = pd.DataFrame | str | os.PathLike[str]


class Compared(NamedTuple):
    table: pd.DataFrame
    model: Model


def method_list(methods: str | Sequence[str] | None) -> list[str] | None:
    names = [name.strip() for name in methods.split(",")] if isinstance(methods, str) else methods
    for name in names or ():
        if name not in method_names():
            raise LongdocError(f"methods: unknown name '{name}'. {suggest(name, method_names())}")
    return list(dict.fromkeys(names)) if names else None


def as_file(documents: Documents, out: Path, name: str) -> str:
    """Return the documents' path. A data frame is written under `out`, for the workflow to read."""
    if isinstance(documents, str | os.PathLike):
        return os.fspath(documents)
    if not isinstance(documents, pd.DataFrame):
        raise TypeError(f"{name} is {type(documents).__name__}: give a pandas data frame or a path")
    frame = documents.rename(columns=str)
    if not id_column(list(frame.columns)) and frame.index.is_unique:
        frame = frame.assign(id=list(map(str, frame.index)))
    file = Paths(out).state / f"{name}.jsonl"
    check_comparison_folder(out, str(file))
    write_text(file, frame.to_json(orient="records", lines=True, date_format="iso"))
    return str(file)


def _table(results: Results) -> pd.DataFrame:
    """Return each method's means over seeds, as fractions, the best first."""
    rows = []
    for arm, quality in judged(results, results.project.arms[STUDY]).quality.items():
        row: dict[str, Any] = {"method": arm.label}
        for name, each in (
            ("held_out", quality.interval),
            ("test", interval_on_test(results, arm)),
        ):
            row |= {
                f"{name}_micro_f1": each.estimate,
                f"{name}_low": each.low,
                f"{name}_high": each.high,
            }
        values = pd.Series(results.values(arm, "test", "micro_f1"))
        row["test_macro_f1"] = float(results.values(arm, "test", "macro_f1").mean())
        row |= {"seeds": len(values), "sd_over_seeds": values.std()}
        rows.append(row | {"train_seconds": results.training_seconds(arm)})
    return pd.DataFrame(sorted(rows, key=lambda row: -row["held_out_micro_f1"]))


def compare(
    data: Documents,
    out: str | os.PathLike[str] | None = None,
    *,
    dev: Documents | None = None,
    test: Documents | None = None,
    minutes: float | None = None,
    methods: str | Sequence[str] | None = None,
    backbone: str | None = None,
    max_length: int | None = None,
    seeds: int | None = None,
    tapt: bool = False,
    examples: bool = True,
    verbose: bool = True,
    **reading: Any,
) -> Compared:
    """Run `longdoc compare` on a data frame or a path, and return the table and the model.

    The arguments are the command's flags. `reading` takes those that say how to read a file, such
    as `text`, `label` and `group`. Without `out`, the results go to a new temporary folder.
    """
    for name in reading.keys() - (FileOptions.model_fields.keys() - {"path"}):
        raise TypeError(f"compare() got an unexpected keyword argument '{name}'")
    folder = Path(out or tempfile.mkdtemp(prefix="longdoc-")).expanduser()
    given = {name: each for name, each in (("dev", dev), ("test", test)) if each is not None}
    files = {name: as_file(each, folder, name) for name, each in given.items()}
    corpus = {key: value for key, value in reading.items() if value is not None}
    corpus |= files | {"path": as_file(data, folder, "data")}
    request = Request(
        corpus,
        folder,
        minutes,
        method_list(methods),
        backbone,
        max_length,
        seeds,
        tapt,
        examples=examples,
        verbose=verbose,
    )
    project = run_comparison(request)
    return Compared(_table(Results(project)), load(folder))
