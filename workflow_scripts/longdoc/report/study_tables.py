"""The tables that any study gets: its results, its results by label, and `summary.csv`."""

import numpy as np

from longdoc.base.files import write_text
from longdoc.base.text import csv_text
from longdoc.report.rows import chosen_on_dev, differences, interval_note, is_baseline, result_cell
from longdoc.report.table import Cell, Table, mean_sd, number
from longdoc.selection.recommendation import interval_on_test
from longdoc.stats.intervals import ends
from longdoc.stats.metrics import decide
from longdoc.study.corpus import Gold
from longdoc.study.grid import Arm
from longdoc.study.project import Project
from longdoc.study.results import ESTIMATED_LENGTHS, METRIC_NAMES, Results
from longdoc.study.runs import read_scores

# title -> (split, metric). Micro-F1 is accuracy when each document has one label.
_COLUMNS = {"Macro F1": ("test", "macro_f1"), "Macro AUC": ("test", "macro_auc")}
_MULTILABEL = {
    "Micro AUC": ("test", "micro_auc"),
    "P@5": ("test", "p_at_5"),
    "Micro F1, tuned": ("test", "micro_f1_tuned"),
}
COLUMNS = ("study", "corpus", "method", "setting", "seed", "split", "metric", "value")


def _majority(gold: Gold, split: str, metric: str) -> Cell:
    """Return the score of giving every document just the training set's most frequent label."""
    truth = gold.matrix(split.removesuffix("_long"))
    if split == "test_long":
        truth = truth[gold.is_long("test")]
    if not len(truth):
        return Cell("–")
    true, top = truth.sum(0), gold.matrix("train").sum(0).argmax()
    seen = np.count_nonzero(true) + (not true[top])
    value = {
        "accuracy": true[top] / len(truth),
        "macro_f1": 2 * true[top] / (true[top] + len(truth)) / seen,
        "macro_auc": 0.5 if np.count_nonzero(true) > 1 else None,
    }[metric]
    return Cell("–") if value is None else number(100 * value)


def _columns(results: Results, corpus: str, first: str) -> dict[str, tuple[str, str]]:
    headline, info = results.headline(corpus), results.project.catalog[corpus]
    columns = {first: ("test", headline), **_COLUMNS}
    columns |= _MULTILABEL if results.task(corpus) == "multilabel" else {}
    columns["Long only"] = ("test_long", headline)
    columns |= {"Unseen": ("test_unseen", headline)} if "test_unseen" in info.splits else {}
    return columns | {"Dev": ("dev", headline)}


def _add_differences(results: Results, study: str, table: Table, arms: list[Arm | None]) -> None:
    """Insert each row's difference from the baseline, beside the compared score."""
    # `arms` has each row's arm, or None for the majority class.
    by_arm = {each.arm: each for each in differences(results, study)}
    if not by_arm:
        return
    baselines = [arm for arm in arms if arm and is_baseline(results, arm)]
    is_ambiguous = len(baselines) > len({arm.corpus for arm in baselines})
    corpora = dict.fromkeys(arm.corpus for arm in by_arm)
    unseen = [results.title(c) for c in corpora if results.comparison_split(c) != "test"]
    is_all_unseen = len(unseen) == len(corpora) and "Unseen" in table.header
    place = table.header.index("Unseen") + 1 if is_all_unseen else 3
    table.header[place:place] = ["Difference", *["Against"] * is_ambiguous]
    for row, arm in zip(table.rows, arms, strict=True):
        if arm in by_arm:
            cells = [by_arm[arm].cell(), Cell(by_arm[arm].baseline.label)]
        else:
            cells = [Cell("baseline" if arm in baselines else "–"), Cell("–")]
        row[place:place] = cells[: 1 + is_ambiguous]
    name = results.project.config.studies[study].baseline
    on_unseen = "" if is_all_unseen else "".join(f" (Unseen for {title})" for title in unseen)
    table.notes.insert(
        1,
        f"Difference: points above {name} in {table.header[place - 1]}{on_unseen}, with a paired "
        f"{interval_note(len(by_arm))}. * marks an interval that excludes 0.",
    )


def _add_intervals(results: Results, table: Table, arms: list[Arm | None]) -> None:
    """Add a column of intervals for a user's own corpora. The papers' have fixed test sets."""
    own = [a for a in arms if a and results.project.options(a.corpus).path and results.finished(a)]
    if own:
        table.header.append("95% interval")
        for row, arm in zip(table.rows, arms, strict=True):
            row.append(Cell(ends(interval_on_test(results, arm)) if arm and arm in own else "–"))
        table.notes[0] += " 95% interval: of the first score, over the sampling of documents."


def study_table(results: Results, study: str) -> Table:
    project = results.project
    arms, corpora = project.arms[study], project.corpora_of([study])
    first = " or ".join(dict.fromkeys(METRIC_NAMES[results.headline(corpus)] for corpus in corpora))
    columns = {corpus: _columns(results, corpus, first) for corpus in corpora}
    order = [first, *_COLUMNS, *_MULTILABEL, "Long only", "Unseen", "Dev"]
    header = [title for title in order if any(title in own for own in columns.values())]
    declared = project.config.studies[study]
    table = Table(declared.title or study, ["Corpus", "Setting", *header], keys=2)
    chosen = chosen_on_dev(results, arms)
    row_arms: list[Arm | None] = []
    for corpus, own in columns.items():
        for arm in (arm for arm in arms if arm.corpus == corpus):
            cells = [result_cell(results, study, arm, *own[t]) if t in own else "–" for t in header]
            won = (
                arm in chosen
                and results.finished(arm)
                and dict(arm.varied).keys() & declared.choose
            )
            table.add(results.title(corpus), arm.label + " (chosen)" * bool(won), *cells)
            row_arms.append(arm)
        if results.has(corpus) and (gold := results.gold(corpus)).task != "multilabel":
            cells = [_majority(gold, *own[title]) if title in own else "–" for title in header]
            table.add(results.title(corpus), "majority class", *cells)
            row_arms.append(None)
    table.drop_empty_columns()
    meanings = {
        "Micro F1, tuned": "Tuned: with the threshold tuned on the dev set instead of 0.5.",
        "Long only": "Long only: the first column, on test documents of over 512 tokens.",
        "Unseen": "Unseen: the same on the articles in neither the training set nor the dev set.",
    }
    table.notes = [
        " ".join(
            [
                "Per cent on the test set, mean ± sd over seeds.",
                *(meanings[t] for t in table.header if t in meanings),
                *([ESTIMATED_LENGTHS] if project.counts_words() else []),
            ]
        ),
        *(["Chosen: the best of its kind on the dev set."] if declared.choose else []),
        results.basis(arms),
    ]
    _add_intervals(results, table, row_arms)
    if declared.baseline:
        _add_differences(results, study, table, row_arms)
    return table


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


def label_breakdown(results: Results, study: str) -> Table:
    arms = results.project.arms[study]
    gold = results.gold(arms[0].corpus)
    truth, in_train = gold.matrix("test"), gold.matrix("train").sum(0)
    in_test, f1 = truth.sum(0), []
    for arm in arms:
        predicted = (
            decide(read_scores(p, "test", len(gold.labels)), gold.task)
            for p in results.finished(arm)
        )
        seeds = [2 * (truth & s).sum(0) / np.maximum(in_test + s.sum(0), 1) for s in predicted]
        f1.append(np.reshape(seeds, (-1, len(gold.labels))))
    table = Table(
        "Results by label", ["Label", "In train", "In test", *(arm.label for arm in arms)]
    )
    for label in np.argsort(-in_train, kind="stable"):
        cells = [
            mean_sd(by_seed[:, label], len(arm.seeds)) if in_test[label] else Cell("–")
            for arm, by_seed in zip(arms, f1, strict=True)
        ]
        table.add(gold.labels[label], number(in_train[label], 0), number(in_test[label], 0), *cells)
    table.notes = [
        "Test-set F1 in per cent, mean ± sd over seeds. Labels not in the test set have no F1.",
        results.basis(arms),
    ]
    return table
