"""`summary.csv`: one row per study, corpus, setting, seed, split and metric."""

from longdoc.files import write_text
from longdoc.report.results import METRIC_NAMES, Results
from longdoc.report.table import csv_text
from longdoc.study.project import Project

COLUMNS = ("study", "corpus", "method", "setting", "seed", "split", "metric", "value")


def write_summary(project: Project) -> None:
    results = Results(project)
    rows = [
        (arm.study, arm.corpus, arm.settings.method, arm.label, run["seed"], split, metric, value)
        for arm in project.arms_of(project.selected)
        for run in results.records(arm)
        for split, metrics in run["metrics"].items()
        for metric, value in metrics.items()
        if metric in METRIC_NAMES
    ]
    write_text(project.paths.summary, csv_text([COLUMNS, *rows]))
