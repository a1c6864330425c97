"""The job that measures quality against how much of each document is read."""

from longdoc.method import CorpusSize
from longdoc.study.project import Project


def length_curve(project: Project, corpus: str, seconds: float | None = None) -> None:
    raise NotImplementedError


def length_curve_seconds(size: CorpusSize, cores: int) -> float:
    raise NotImplementedError
