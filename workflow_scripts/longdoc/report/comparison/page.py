"""The page of `compare`."""

from longdoc.study.project import Project


def write_comparison_page(project: Project) -> None:
    raise NotImplementedError
