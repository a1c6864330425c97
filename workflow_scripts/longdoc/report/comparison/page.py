"""The page of `compare`. It needs `runs/` and the JSON files alone, and leaves out what is missing."""

from pathlib import Path
from typing import Any

from longdoc.files import read_record, write_text
from longdoc.report import recommendation
from longdoc.report.comparison.breakdowns import by_label, by_length
from longdoc.report.comparison.data import data_table, data_warnings
from longdoc.report.comparison.length import length_advice
from longdoc.report.comparison.next_steps import next_steps
from longdoc.report.comparison.predictions import describing_predictions, exported_model
from longdoc.report.comparison.rendering import render
from longdoc.report.comparison.table import methods_table
from longdoc.report.results import Results
from longdoc.scoring.curves import read_curve
from longdoc.study.advice import CORPUS, STUDY
from longdoc.study.project import Project

_SCHEDULE_FORMAT = 1
_MORE_LABELS = "`tables/by_label.csv` has every label and method, on the test set alone."


def is_comparison(project: Project) -> bool:
    """Whether this is the config that `compare` writes."""
    is_alone = project.config.recommend == STUDY and project.selected == [STUDY]
    return is_alone and project.corpora_of([STUDY]) == [CORPUS]


def _record(path: Path, version: int) -> dict[str, Any] | None:
    return read_record(path, version) if path.exists() else None


def write_comparison_page(project: Project) -> None:
    results, paths = Results(project), project.paths
    gold, model = results.gold(CORPUS), exported_model(results)
    schedule = _record(paths.schedule, _SCHEDULE_FORMAT)
    curve = read_curve(paths.curve(CORPUS, "length"))
    length = length_advice(curve) if curve else None
    about_model = {}
    if model:
        predictions = describing_predictions(gold, model)
        explained = project.config.examples and _record(paths.examples, recommendation.FORMAT)
        about_model = {
            "predictions": predictions,
            "next_steps": next_steps(predictions, gold.matrix("train").sum(0), length, schedule),
            "by_label": by_label(predictions, gold.labels),
            "more_labels": _MORE_LABELS,
            "by_length": by_length(predictions),
            "explained": explained,
        }
    page = render(
        "comparison.html",
        gold.task,
        documents=sum(gold.counts.values()),
        labels=gold.labels,
        model=model,
        methods=methods_table(results),
        curve=curve,
        length=length,
        schedule=schedule,
        data=data_table(gold),
        warnings=data_warnings(gold),
        **about_model,
    )
    write_text(paths.report, page)
