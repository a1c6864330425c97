"""People's decisions on documents, kept by each document's content."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from longdoc.base.files import read_record, write_record
from longdoc.base.formats import DECISIONS_FORMAT
from longdoc.base.text import fingerprint


def content_key(text: str) -> str:
    """Return a document's name in sheets and decisions. No spreadsheet takes it for a number."""
    return f"k{fingerprint(text)[:8].hex()}"


@dataclass(frozen=True)
class Decision:
    labels: list[str] | None  # None drops the document
    at: float  # when its file was saved. A later decision replaces an earlier one.
    text: str | None = None  # unless the input has the document
    is_prompted: bool = True  # whether a model chose the document, or showed its answer
    # What the model had said, and how sure it was.
    predicted: list[str] = field(default_factory=list)
    probability: float = 0


class Revision(NamedTuple):
    """What a prompted decision did to a document. The estimate must not gain from it."""

    given: list[str] | None  # its labels before. None if the model picked it to be labelled.
    decision: Decision


def read_decisions(path: Path) -> dict[str, Decision]:
    stored = read_record(path, DECISIONS_FORMAT)["decisions"]
    return {key: Decision(**each) for key, each in stored.items()}


def write_decisions(path: Path, decisions: dict[str, Decision]) -> None:
    write_record(
        path, DECISIONS_FORMAT, {"decisions": {k: asdict(d) for k, d in decisions.items()}}
    )
