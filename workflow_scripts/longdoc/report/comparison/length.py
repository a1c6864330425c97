"""What the length curve means for a GPU run."""

from longdoc.study.project import Project


def advised_length(project: Project, corpus: str) -> int | None:
    raise NotImplementedError
