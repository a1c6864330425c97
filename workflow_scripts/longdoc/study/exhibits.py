"""The registry of the papers' tables and figures. A study's `feeds` names them."""

from dataclasses import dataclass
from typing import Literal

# What must exist first: corpus statistics, training runs, or a measurement of its own.
Need = Literal["facts", "subtokens", "runs", "tapt", "masked_lm", "speed"]
PAPERS = ("dai", "park")


@dataclass(frozen=True)
class Exhibit:
    title: str
    builder: str  # in longdoc.report
    needs: tuple[Need, ...] = ("runs",)
    split: str = "dev"
    only: tuple[str, str] | None = None  # show just the rows with this value of a varied setting


_METRICS, _EVEN = "dai_tables:metrics", ("global_choice", "even")
EXHIBITS = {
    "dai_figure1": Exhibit("Longformer, by the length that it reads", "dai_figures:by_setting"),
    "dai_table1": Exhibit("The corpora", "corpus_tables:subtoken_statistics", ("subtokens",)),
    "dai_figure2": Exhibit("Document lengths", "lengths:subtoken_figure", ("subtokens",)),
    "dai_figure3": Exhibit("Three patterns of attention", "dai_figures:attention_patterns", ()),
    "dai_figure5": Exhibit("Task-adaptive pre-training", "dai_figures:tapt"),
    "dai_table2": Exhibit(
        "Window size: quality and speed", "cost_tables:window", ("runs", "speed")
    ),
    "dai_figure6": Exhibit("Evenly spaced global tokens", "dai_figures:by_setting", only=_EVEN),
    "dai_figure7": Exhibit("Segment length and overlap", "dai_figures:overlap"),
    "dai_figure8": Exhibit("Even and structural segments", "dai_figures:structure"),
    "dai_table3": Exhibit("MIMIC-III, beside earlier work", _METRICS, split="test"),
    "dai_table4": Exhibit("TAPT's settings and cost", "cost_tables:tapt", ("tapt",)),
    "dai_table5": Exhibit(
        "How far each corpus is from RoBERTa's pre-training",
        "dai_tables:familiarity",
        ("subtokens", "masked_lm"),
    ),
    "dai_table6": Exhibit("ECtHR, beside earlier work", _METRICS, split="test"),
    "dai_table7": Exhibit(
        "Size and speed", "cost_tables:size", ("speed",), only=("head", "linear")
    ),
    "dai_table8": Exhibit("Longformer, by the length that it reads", _METRICS),
    "dai_table9": Exhibit("Task-adaptive pre-training", _METRICS),
    "dai_table10": Exhibit("Window size", _METRICS),
    "dai_table11": Exhibit("Evenly spaced global tokens", _METRICS, only=_EVEN),
    "dai_table12": Exhibit(
        "Global tokens chosen by TF-IDF", _METRICS, only=("global_choice", "tfidf")
    ),
    "dai_table13": Exhibit("Segment length and overlap", _METRICS),
    "dai_table14": Exhibit("Even and structural segments", _METRICS),
    "dai_table15": Exhibit("Label-wise attention", _METRICS),
    "park_table1": Exhibit("Document lengths", "corpus_tables:length_statistics", ("facts",)),
    "park_table2": Exhibit("All test documents", "park_tables:quality", split="test"),
    "park_table3": Exhibit("Time and memory", "cost_tables:relative", ("speed",)),
    "park_table4": Exhibit("The corpora", "corpus_tables:corpus_statistics", ("facts",)),
    "park_table5": Exhibit("Long test documents", "park_tables:quality", split="test_long"),
}


def is_figure(exhibit: str) -> bool:
    return "_figure" in exhibit


def caption(exhibit: str) -> str:
    paper, _, number = exhibit.partition("_")
    kind = "figure" if is_figure(exhibit) else "table"
    place = f"{kind.title()} {number.removeprefix(kind)}"
    return f"{paper.title()} et al., {place}: {EXHIBITS[exhibit].title}"
