"""The table of methods."""

from dataclasses import dataclass

import numpy as np

from longdoc.report.comparison.wording import as_heading, duration, headline_name, with_interval
from longdoc.report.judging import interval_on_test, judged
from longdoc.report.results import Results
from longdoc.report.table import Cell, Table, number
from longdoc.scoring.statistics import Interval
from longdoc.study.advice import CORPUS, STUDY


@dataclass(frozen=True)
class MethodRow:
    """Means over seeds, as fractions."""

    method: str
    held_out: Interval
    test: Interval
    test_macro_f1: float
    seeds: int
    sd_over_seeds: float  # of `test`; NaN with one seed
    train_seconds: float


def method_rows(results: Results) -> tuple[list[MethodRow], str]:
    """The best first, and the documents that say so."""
    found, rows = judged(results, results.project.arms[STUDY]), []
    for arm, quality in found.quality.items():
        values = results.values(arm, "test", "micro_f1")
        row = MethodRow(
            arm.label,
            quality.interval,
            interval_on_test(results, arm),
            float(results.values(arm, "test", "macro_f1").mean()),
            len(values),
            float(values.std(ddof=1)) if len(values) > 1 else np.nan,
            results.training_seconds(arm),
        )
        rows.append(row)
    return sorted(rows, key=lambda row: -row.held_out.estimate), found.basis


def methods_table(results: Results) -> Table:
    gold, (rows, basis) = results.gold(CORPUS), method_rows(results)
    metric = headline_name(gold.task)
    header = ["Method", f"Held-out {metric}", f"Test {metric}", "Spread over seeds"]
    table = Table("The methods", [*header, "Test macro-F1", "Training"])
    for row in rows:
        spread = 100 * row.sd_over_seeds
        table.add(
            row.method,
            Cell(with_interval(row.held_out), bold=row is rows[0]),
            with_interval(row.test),
            f"sd {spread:.1f} over {row.seeds}" if spread >= 0.05 else "–",
            number(100 * row.test_macro_f1),
            duration(row.train_seconds),
        )
    table.drop_empty_columns()
    table.notes = [
        "Per cent, with 95% intervals over the sampling of documents. Each row is trained on the "
        f"{gold.counts['train']:,} documents of the training set alone. "
        f"{as_heading(f'held-out {metric}')} is measured {basis}, and chooses the model. The "
        f"{gold.counts['test']:,} test documents have no say in that.",
        *results.mixed_code_warnings(results.project.arms[STUDY]),
    ]
    return table
