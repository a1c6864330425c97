"""The registry of the papers' tables and figures. A study's `feeds` names them."""

from dataclasses import dataclass
from typing import Literal

# What must exist first: corpus statistics, training runs, or a measurement of its own.
Need = Literal["facts", "subtokens", "runs", "tapt", "masked_lm", "speed"]
PAPERS = ("dai", "park")

# The figure that opens the report. The dot keeps it from clashing with a study's name.
EFFECTS = "effects.overview"
CLAIMS_FIGURE = "claims.overview"
_METRICS, _EVEN = "tables:metrics", ("global_choice", "even")
_GENERAL_CAPTIONS = {
    EFFECTS: "Each effect with its 95% interval, beside the published one where there is one",
    CLAIMS_FIGURE: "Each claim's effect on your corpora, beside the published one",
    "cost": "Each setting's quality against its training time",
    "lengths": "Histogram of document lengths",
    "by_length": "Each method's quality on short and on long documents",
    "by_label": "Each method's F1 on each label",
}

CORPUS, STUDY = "documents", "comparison"  # the names in the config that `compare` writes


@dataclass(frozen=True)
class TableOrFigure:
    title: str
    builder: str  # in longdoc.papers
    needs: tuple[Need, ...] = ("runs",)
    split: str = "dev"
    only: tuple[str, str] | None = None  # show just the rows with this value of a varied setting


TABLES_AND_FIGURES = {
    "dai_figure1": TableOrFigure("Longformer, by maximum input length", "figures:by_setting"),
    "dai_table1": TableOrFigure("The corpora", "tables:subtoken_statistics", ("subtokens",)),
    "dai_figure2": TableOrFigure("Document lengths", "figures:subtoken_figure", ("subtokens",)),
    "dai_figure3": TableOrFigure("Three patterns of attention", "figures:attention_patterns", ()),
    "dai_figure5": TableOrFigure("Task-adaptive pre-training", "figures:tapt"),
    "dai_table2": TableOrFigure(
        "Window size: quality and speed", "tables:window", ("runs", "speed")
    ),
    "dai_figure6": TableOrFigure("Evenly spaced global tokens", "figures:by_setting", only=_EVEN),
    "dai_figure7": TableOrFigure("Segment length and overlap", "figures:overlap"),
    "dai_figure8": TableOrFigure("Even and structural segments", "figures:structure"),
    "dai_table3": TableOrFigure("MIMIC-III, compared with earlier work", _METRICS, split="test"),
    "dai_table4": TableOrFigure("TAPT's settings and cost", "tables:tapt", ("tapt",)),
    "dai_table5": TableOrFigure(
        "How far each corpus is from RoBERTa's pre-training",
        "tables:familiarity",
        ("subtokens", "masked_lm"),
    ),
    "dai_table6": TableOrFigure("ECtHR, compared with earlier work", _METRICS, split="test"),
    "dai_table7": TableOrFigure(
        "Size and speed", "tables:size", ("speed",), only=("head", "linear")
    ),
    "dai_table8": TableOrFigure("Longformer, by maximum input length", _METRICS),
    "dai_table9": TableOrFigure("Task-adaptive pre-training", _METRICS),
    "dai_table10": TableOrFigure("Window size", _METRICS),
    "dai_table11": TableOrFigure("Evenly spaced global tokens", _METRICS, only=_EVEN),
    "dai_table12": TableOrFigure(
        "Global tokens chosen by TF-IDF", _METRICS, only=("global_choice", "tfidf")
    ),
    "dai_table13": TableOrFigure("Segment length and overlap", _METRICS),
    "dai_table14": TableOrFigure("Even and structural segments", _METRICS),
    "dai_table15": TableOrFigure("Label-wise attention", _METRICS),
    "park_table1": TableOrFigure("Document lengths", "tables:length_statistics", ("facts",)),
    "park_table2": TableOrFigure("All test documents", "tables:quality", split="test"),
    "park_table3": TableOrFigure("Time and memory", "tables:relative", ("speed",)),
    "park_table4": TableOrFigure("The corpora", "tables:corpus_statistics", ("facts",)),
    "park_table5": TableOrFigure("Long test documents", "tables:quality", split="test_long"),
}


def is_figure(target: str) -> bool:
    return "_figure" in target


def caption(target: str) -> str:
    paper, _, number = target.partition("_")
    kind = "figure" if is_figure(target) else "table"
    place = f"{kind.title()} {number.removeprefix(kind)}"
    return f"{paper.title()} et al., {place}: {TABLES_AND_FIGURES[target].title}"


def describe(target: str) -> str:
    """Return the caption of any table or figure except a study's own."""
    return _GENERAL_CAPTIONS[target] if target in _GENERAL_CAPTIONS else caption(target)
