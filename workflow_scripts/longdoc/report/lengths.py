"""The histogram of document lengths."""

import numpy as np
from matplotlib.figure import Figure

from longdoc.report.plotting import COLOURS, INK, canvas, footnote, mark_missing, plain_log_ticks
from longdoc.report.results import ESTIMATED_LENGTHS, Results
from longdoc.study.catalog import LONG_TOKENS, SPLITS
from longdoc.study.settings import backbone_identity


def length_figure(results: Results, corpora: list[str], tokenizer: str) -> Figure:
    figure, panels = canvas(len(corpora), 5.2 if len(corpora) == 1 else 4.2, 2.5)
    for corpus, axes in zip(corpora, panels, strict=False):
        axes.set_title(results.title(corpus))
        if not results.has(corpus, tokenizer):
            mark_missing(axes, "not prepared")
            continue
        gold = results.gold(corpus)
        lengths = np.concatenate([gold.lengths(split, tokenizer) for split in SPLITS]) + 2
        low, high = min(lengths.min(), LONG_TOKENS) / 1.2, max(lengths.max(), LONG_TOKENS) * 1.2
        bins = np.geomspace(low, high, 41).tolist()
        axes.hist(lengths, bins, color=COLOURS[0], alpha=0.75, edgecolor="white", linewidth=0.3)
        axes.set_xscale("log")
        axes.axvline(LONG_TOKENS, color=INK, linestyle="--", linewidth=1)
        axes.set_title(f"{results.title(corpus)}: {np.mean(lengths > LONG_TOKENS):.0%} long")
        plain_log_ticks(axes, ",.0f", every_decade_only=high / low >= 150)
        axes.set(xlabel="Tokens (log scale)", ylabel="Documents")
    name = backbone_identity(results.project.backbones[tokenizer])
    counted = (
        ESTIMATED_LENGTHS if results.project.counts_words(tokenizer) else f"Tokenizer: {name}."
    )
    footnote(figure, f"Dashed: {LONG_TOKENS} tokens. {counted} {results.sizes(corpora)}")
    return figure


def subtoken_figure(results: Results, name: str) -> Figure:
    return length_figure(results, results.corpora_feeding(name), results.project.subtoken_tokenizer)
