"""The registry of the papers' tables and figures. A study's `feeds` names them."""

from dataclasses import dataclass
from typing import Literal

# What must exist first: corpus statistics, training runs, or a measurement of its own.
Need = Literal["facts", "subtokens", "runs"]


@dataclass(frozen=True)
class Exhibit:
    title: str
    builder: str  # in longdoc.report
    needs: tuple[Need, ...] = ("runs",)


EXHIBITS = {
    "dai_table1": Exhibit("The corpora", "corpus_tables:subtoken_statistics", ("subtokens",)),
    "dai_figure2": Exhibit("Document lengths", "lengths:subtoken_figure", ("subtokens",)),
    "park_table1": Exhibit("Document lengths", "corpus_tables:length_statistics", ("facts",)),
    "park_table4": Exhibit("The corpora", "corpus_tables:corpus_statistics", ("facts",)),
}


def is_figure(exhibit: str) -> bool:
    return "_figure" in exhibit


def caption(exhibit: str) -> str:
    paper, _, number = exhibit.partition("_")
    kind = "figure" if is_figure(exhibit) else "table"
    place = f"{kind.title()} {number.removeprefix(kind)}"
    return f"{paper.title()} et al., {place}: {EXHIBITS[exhibit].title}"
