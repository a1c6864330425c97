"""The page of `compare`. It leaves out whatever has not been made yet."""

from pathlib import Path
from typing import Any

from longdoc.files import read_record, write_text
from longdoc.report import recommendation
from longdoc.report.comparison.data import data_table, data_warnings
from longdoc.report.comparison.errors import write_likely_mistakes
from longdoc.report.comparison.exported_model import ExportedModel
from longdoc.report.comparison.length import length_advice
from longdoc.report.comparison.next_steps import learning_finding, more_time, next_steps
from longdoc.report.comparison.rendering import details, render
from longdoc.report.comparison.table import methods_table
from longdoc.report.comparison.take_over import precision_to_suggest
from longdoc.report.results import Results
from longdoc.scoring.curves import read_curve
from longdoc.study.advice import CORPUS, STUDY
from longdoc.study.project import Project

_SCHEDULE_FORMAT = 1


def is_comparison(project: Project) -> bool:
    """Whether this is the config that `compare` writes."""
    is_alone = project.config.recommend == STUDY and project.selected == [STUDY]
    return is_alone and project.corpora_of([STUDY]) == [CORPUS]


def _record(path: Path, version: int) -> dict[str, Any] | None:
    return read_record(path, version) if path.exists() else None


def exported_model(results: Results) -> ExportedModel | None:
    """None before the first export, and once its run has been set aside or deleted."""
    paths = results.project.paths
    choice = _record(paths.recommendation, recommendation.FORMAT)
    if not choice or not paths.metrics(CORPUS, choice["run"], choice["seed"]).exists():
        return None
    return ExportedModel(results.gold(CORPUS), choice)


def _about(model: ExportedModel, schedule: dict[str, Any] | None) -> dict[str, Any]:
    """It also writes the likely mistakes, among all documents that have held-out scores."""
    gold, described = model.gold, model.description
    quotes = bool(gold.project.config.examples)
    texts = gold.texts(list(model.held_out)) if quotes else None
    mistakes = write_likely_mistakes(model.paths.root, model.predictions(model.held_out), texts)
    # The described splits are the last ones.
    return details(described.predictions, texts and texts[-len(described.predictions.ids) :]) | {
        "source": described.source,
        "take_over": model.take_over,
        "precision": precision_to_suggest(model.take_over),
        "calibrated_on": model.calibrated_on,
        "next_steps": next_steps(model) + more_time(schedule),
        "mistakes": mistakes,
        "explained": quotes and _record(model.paths.examples, recommendation.FORMAT),
    }


def write_comparison_page(project: Project) -> None:
    results, paths = Results(project), project.paths
    gold, model = results.gold(CORPUS), exported_model(results)
    schedule = _record(paths.schedule, _SCHEDULE_FORMAT)
    curve, learning = (read_curve(paths.curve(CORPUS, name)) for name in ("length", "learning"))
    page = render(
        "comparison.html",
        gold.task,
        documents=sum(gold.counts.values()),
        labels=gold.labels,
        model=model,
        methods=methods_table(results),
        curve=curve,
        length=curve and length_advice(curve),
        learning=learning,
        learning_finding=learning and learning.points and learning_finding(learning),
        schedule=schedule,
        data=data_table(gold),
        warnings=data_warnings(gold),
        **(_about(model, schedule) if model else {}),
    )
    write_text(paths.report, page)
