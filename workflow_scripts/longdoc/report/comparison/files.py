"""The summary, tables and figures of `compare`, written in one process."""

from longdoc.study.project import Project


def write_study_files(project: Project) -> None:
    raise NotImplementedError
