"""The table of methods."""

from longdoc.report.table import Table
from longdoc.study.project import Project


def comparison_table(project: Project) -> Table:
    raise NotImplementedError
