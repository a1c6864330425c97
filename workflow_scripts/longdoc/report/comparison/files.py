"""The summary, tables and figures of `compare`, written in one process."""

from longdoc.report.builders import build_figure, build_table
from longdoc.report.results import Results
from longdoc.report.summary import write_summary
from longdoc.report.table import write_table
from longdoc.study.advice import STUDY
from longdoc.study.project import Project
from longdoc.study.tables_and_figures import EFFECTS


def write_study_files(project: Project) -> None:
    """The files that the rules would write, so that Snakemake finds nothing left to do."""
    from longdoc.report.plotting import save_figure  # here, since matplotlib is slow to import

    results = Results(project)
    write_summary(project)
    for name in (STUDY, "by_label"):
        write_table(build_table(results, name), project.paths.table(name))
    for name in (STUDY, "by_length", "lengths", "cost", EFFECTS):
        save_figure(build_figure(results, name), project.paths.figure(name))
