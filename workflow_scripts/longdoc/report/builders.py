"""Makes any table or figure by its name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from longdoc.report.study_tables import study_table
from longdoc.report.table import Table, write_table
from longdoc.study.project import Project
from longdoc.study.results import Results
from longdoc.study.targets import CLAIMS_FIGURE, EFFECTS, TABLES_AND_FIGURES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _registered(results: Results, name: str) -> Any:
    return resolve_name(f"longdoc.papers.{TABLES_AND_FIGURES[name].builder}")(results, name)


def _table(results: Results, name: str) -> Table:
    if name == "by_label":
        from longdoc.report.study_tables import label_breakdown

        return label_breakdown(results, *results.project.studies_behind(name))
    return _registered(results, name) if name in TABLES_AND_FIGURES else study_table(results, name)


def build_table(results: Results, name: str) -> Table:
    table = _table(results, name)
    table.name = name
    table.drop_empty_columns()
    return table


def make_table(project: Project, name: str) -> None:
    write_table(build_table(Results(project), name), project.paths.table(name))


def build_figure(results: Results, name: str) -> "Figure":
    # Imported here, so that a table does not wait for matplotlib.
    from longdoc.report.effects import claims_figure, effects_figure
    from longdoc.report.study_figures import (
        cost_figure,
        length_breakdown,
        length_figure,
        study_figure,
    )

    project = results.project
    if name in TABLES_AND_FIGURES:
        return _registered(results, name)
    if name == "lengths":
        corpora = project.corpora_of(project.selected)
        return length_figure(results, corpora, project.length_tokenizer)
    if name == "by_length":
        return length_breakdown(results, *project.studies_behind(name))
    if name == EFFECTS:
        return effects_figure(results)
    if name == CLAIMS_FIGURE:
        return claims_figure(results)
    if name == "cost":
        return cost_figure(results, project.selected)
    return study_figure(results, name)


def make_figure(project: Project, name: str) -> None:
    from longdoc.report.plotting import save_figure

    save_figure(build_figure(Results(project), name), project.paths.figure(name))
