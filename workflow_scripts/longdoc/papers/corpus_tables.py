"""The papers' tables and figure about the corpora themselves."""

import numpy as np
from matplotlib.figure import Figure

from longdoc.base.limits import SPLITS
from longdoc.methods.settings import backbone_identity
from longdoc.report.rows import beside_published
from longdoc.report.study_figures import length_figure
from longdoc.report.table import Cell, Table, number
from longdoc.study.results import ESTIMATED_LENGTHS, Results
from longdoc.study.targets import caption

_NOT_PREPARED = "not prepared"
_TASKS = {"binary": "binary", "multiclass": "multi-class", "multilabel": "multi-label"}


def _tokenizer_note(results: Results, tokenizer: str) -> str:
    if results.project.counts_words(tokenizer):
        return ESTIMATED_LENGTHS
    name = backbone_identity(results.project.backbones[tokenizer])
    return f"Tokenizer: {name}. Counts leave special tokens out."


def subtoken_statistics(results: Results, name: str) -> Table:
    tokenizer = results.project.subtoken_tokenizer
    table = Table(caption(name), ["Corpus", "", "Train", "Dev", "Test"], keys=2)
    rows = {
        "documents": "Documents",
        "labels": "Unique labels",
        "mean_words": "Mean words",
        "mean_subtokens": "Mean subtokens",
        "p90_subtokens": "90th percentile, subtokens",
    }

    def measure(corpus: str, split: str) -> dict[str, float]:
        if not results.has(corpus, tokenizer):
            return {}
        gold = results.gold(corpus)
        tokens = gold.lengths(split, tokenizer)
        values = (
            *(len(tokens), gold.matrix(split).any(0).sum()),
            *(gold.lengths(split, tokenizer, "words").mean(), tokens.mean()),
            np.percentile(tokens, 90),
        )
        return dict(zip(rows, values, strict=True))

    for corpus in results.corpora_feeding(name):
        measured = {split: measure(corpus, split) for split in SPLITS}
        for metric, label in rows.items():
            cells = [
                beside_published(
                    number(values[metric], 0) if values else Cell(_NOT_PREPARED, missing=True),
                    (name, corpus, "", split, metric),
                    results.is_papers_corpus(corpus, tokenizer, "subtoken_model"),
                )
                for split, values in measured.items()
            ]
            table.add(results.title(corpus), label, *cells)
    table.notes = [_tokenizer_note(results, tokenizer) + " Words are counted by its pre-tokenizer."]
    return table


def _park_cells(results: Results, name: str, corpus: str) -> list[Cell]:
    """Return cells for the three splits' sizes, the labels, the tokens and the long share."""
    keys = [*((split, "documents") for split in SPLITS), ("all", "labels")]
    keys += [("all", "bert_tokens"), ("all", "percent_long")]
    cells = [Cell(_NOT_PREPARED, missing=True) for _ in keys]
    if results.has(corpus):
        gold, digits = results.gold(corpus), 2 if name == "park_table4" else 1
        tokens = np.concatenate([gold.lengths(split) for split in SPLITS])
        long = np.concatenate([gold.is_long(split) for split in SPLITS])
        cells = [
            number(count, 0) for count in (*(gold.counts[s] for s in SPLITS), len(gold.labels))
        ]
        cells += [number(tokens.mean(), digits, tokens.std()), number(100 * long.mean(), digits)]
    same = results.is_papers_corpus(corpus, results.project.length_tokenizer, "length_tokenizer")
    return [
        beside_published(cell, ("park_table4", corpus, "", *key), same)
        for cell, key in zip(cells, keys, strict=True)
    ]


def _park_note(results: Results) -> str:
    return (
        f"{_tokenizer_note(results, results.project.length_tokenizer)} Mean ± population sd over "
        "train, dev and test. Long is over 512 tokens, special ones included."
    )


def length_statistics(results: Results, name: str) -> Table:
    table = Table(caption(name), ["Corpus", "Tokens", "% long"], notes=[_park_note(results)])
    corpora = results.corpora_feeding(name)
    for corpus in corpora:
        table.add(results.title(corpus), *_park_cells(results, name, corpus)[-2:])
    table.notes.append(results.sizes(corpora))
    return table


def corpus_statistics(results: Results, name: str) -> Table:
    header = ["Corpus", "Type", "Train", "Dev", "Test", "Labels", "Tokens", "% long"]
    table = Table(caption(name), header, keys=2, notes=[_park_note(results)])
    for corpus in results.corpora_feeding(name):
        task = _TASKS[results.task(corpus)]
        table.add(results.title(corpus), task, *_park_cells(results, name, corpus))
    return table


def subtoken_figure(results: Results, name: str) -> Figure:
    return length_figure(results, results.corpora_feeding(name), results.project.subtoken_tokenizer)
