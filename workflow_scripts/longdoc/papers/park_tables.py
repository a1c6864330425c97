"""Park et al.'s tables of results."""

from longdoc.report.differences import difference, interval_note
from longdoc.report.rows import arms_in, choice_note, result_cell, row_label
from longdoc.report.table import Cell, Table
from longdoc.study.grid import Arm
from longdoc.study.results import Results
from longdoc.study.targets import TABLES_AND_FIGURES, caption


def mark_column(cells: list[Cell]) -> None:
    """Make the best cell bold, underline the second, and shade those that score below the first."""
    shown = [None if cell.value is None else round(cell.value, 2) for cell in cells]
    ranked = sorted({value for value in shown if value is not None}, reverse=True)
    for cell, value in zip(cells, shown, strict=True):
        if value is not None:
            cell.bold, cell.underlined = ranked.index(value) == 0, ranked.index(value) == 1
            cell.shaded = shown[0] is not None and value < shown[0]


def _compare_with_first(
    results: Results, arms: list[Arm | None], cells: list[Cell], split: str
) -> None:
    for arm, cell in zip(arms[1:], cells[1:], strict=True):
        if arm and arms[0] and cell.value is not None and cells[0].value is not None:
            delta = difference(results, arm, arms[0], split, len(arms) - 1)
            cell.comparison = delta.cell().text


def quality(results: Results, name: str) -> Table:
    arms, split = arms_in(results, name), TABLES_AND_FIGURES[name].split
    by_place = {(arm.corpus, row_label(results, arm)): arm for arm in arms}
    models = list(dict.fromkeys(label for _, label in by_place))
    columns = {}
    for corpus in results.corpora_feeding(name):
        splits = {results.title(corpus): split}
        if split == "test" and "test_unseen" in results.project.catalog[corpus].splits:
            splits[f"{results.title(corpus)}, unseen"] = "test_unseen"
        for title, part in splits.items():
            column_arms = [by_place.get((corpus, model)) for model in models]
            metric = results.headline(corpus)
            columns[title] = [
                result_cell(results, name, arm, part, metric, 2) if arm else Cell("–")
                for arm in column_arms
            ]
            mark_column(columns[title])
            _compare_with_first(results, column_arms, columns[title], part)
    table = Table(caption(name), ["Model", *columns])
    for row in zip(models, *columns.values(), strict=True):
        table.add(*row)
    table.notes = [
        "Accuracy (single-label) or micro F1 (multi-label) in per cent, mean ± sd over "
        f"seeds. The best is bold, the second underlined, and scores below {models[0]} shaded "
        "(↓ in Markdown). The paper's figure for ToBERT on 20News is quoted from earlier work.",
        f"The marks compare means. report.html gives each difference from {models[0]}, with a "
        f"paired {interval_note(len(models) - 1)} in each column; * means that it excludes 0.",
        *choice_note(results, arms),
        results.basis(arms),
    ]
    return table
