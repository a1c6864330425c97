"""What a corpus's reader returns."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Document(NamedTuple):
    id: str
    text: str  # a blank line separates paragraphs
    labels: list[str]


@dataclass
class Corpus:
    splits: dict[str, list[Document]]
    # Labels that belong to the task even if no document has them.
    fixed_labels: list[str] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        used = {label for split in self.splits.values() for doc in split for label in doc.labels}
        return sorted(used | set(self.fixed_labels))
