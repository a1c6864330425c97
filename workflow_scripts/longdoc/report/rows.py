"""Which arms a table or figure shows, and the cells that hold their results."""

from collections import defaultdict

from longdoc.report.table import Cell, mean_sd
from longdoc.study.grid import Arm, spelled
from longdoc.study.project import Project
from longdoc.study.results import Results
from longdoc.study.targets import TABLES_AND_FIGURES
from longdoc.verdicts.published import PUBLISHED_SEEDS, Key, published

AXIS_NAMES = {
    "max_length": "Max. length",
    "tapt": "TAPT",
    "globals": "Global tokens",
    "global_choice": "Choice",
}


def axis_name(key: str) -> str:
    return AXIS_NAMES.get(key, key.replace("_", " ").capitalize())


def row_label(results: Results, arm: Arm) -> str:
    """Return the arm's label, without the settings that are tuned on the dev set."""
    return arm.label_without(results.project.config.studies[arm.study].choose)


def chosen_on_dev(results: Results, arms: list[Arm]) -> list[Arm]:
    candidates = defaultdict(list)
    for arm in arms:
        candidates[arm.study, arm.corpus, row_label(results, arm)].append(arm)
    return [results.best_on_dev(group) for group in candidates.values()]


def arms_in(results: Results, target: str) -> list[Arm]:
    project, only = results.project, TABLES_AND_FIGURES[target].only
    arms = project.arms_of(project.studies_behind(target))
    if only:
        arms = [arm for arm in arms if dict(arm.varied).get(only[0], only[1]) == only[1]]
    return chosen_on_dev(results, arms)


def key_columns(target: str, arms: list[Arm]) -> tuple[list[str], list[list[str]]]:
    """Return the header and each arm's row for the variant and varied-setting columns."""
    fixed = (TABLES_AND_FIGURES[target].only or ("",))[0]
    keys = list(dict.fromkeys(key for arm in arms for key, _ in arm.varied if key != fixed))
    named = any(arm.variant for arm in arms) or not keys
    rows = []
    for arm in arms:
        values = arm.settings.in_use() | dict(arm.varied)
        row = [spelled(values[key]) if key in values else "–" for key in keys]
        rows.append([arm.variant or arm.label] * named + row)
    return ["Model"] * named + list(map(axis_name, keys)), rows


def result_cell(
    results: Results, table: str, arm: Arm, split: str, metric: str, digits: int = 1
) -> Cell:
    values = results.values(arm, split, metric)
    if results.finished(arm) and not len(values):
        return Cell("–")
    key = (table, arm.corpus, row_label(results, arm), split, metric)
    cell = beside_published(
        mean_sd(values, len(arm.seeds), digits), key, results.is_papers_run(arm)
    )
    if cell.difference is not None:
        # SciPy takes a while to load.
        from longdoc.stats.intervals import half_width_to_published

        cell.uncertainty = half_width_to_published(
            100 * values, published()[key].sd, PUBLISHED_SEEDS
        )
    return cell


def choice_note(results: Results, arms: list[Arm]) -> list[str]:
    studies = results.project.config.studies
    keys = dict.fromkeys(key for arm in arms for key in studies[arm.study].choose)
    return [f"{axis_name(key)} is chosen on the dev set, among the finished runs." for key in keys]


def beside_published(cell: Cell, key: Key, comparable: bool) -> Cell:
    """Add the published number to the cell and, if the two are comparable, their difference."""
    if theirs := published().get(key):
        prefix = {"less than": "< ", "approximate": "≈ "}.get(theirs.note, "")
        cell.published = Cell(prefix + theirs.text, theirs.value, theirs.sd)
        if comparable and cell.value is not None:
            cell.difference = cell.value - theirs.value
    return cell


def own_studies(project: Project) -> list[str]:
    """Return the selected studies that the papers' claims do not already cover."""
    studies = project.config.studies
    return [name for name in project.selected if studies[name].baseline or not studies[name].paper]
