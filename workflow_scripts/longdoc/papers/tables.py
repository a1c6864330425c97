"""The papers' tables: of their corpora, their results and their costs."""

import math
from typing import Any

import numpy as np

from longdoc.base.limits import SPLITS
from longdoc.methods.settings import backbone_identity
from longdoc.report.rows import (
    arms_in,
    beside_published,
    choice_note,
    difference,
    interval_note,
    key_columns,
    result_cell,
    row_label,
)
from longdoc.report.table import Cell, Table, number
from longdoc.study.grid import Arm
from longdoc.study.results import ESTIMATED_LENGTHS, METRIC_NAMES, Results, backbones_of
from longdoc.study.runs import device_seconds
from longdoc.study.targets import TABLES_AND_FIGURES, caption
from longdoc.verdicts.power import published

_NOT_PREPARED = "not prepared"
_TASKS = {"binary": "binary", "multiclass": "multi-class", "multilabel": "multi-label"}
_METRICS = ("macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5")
_QUOTED = "quoted: "
_NOTES = {
    "dai_table3": "Quoted rows are earlier work, as the paper gives it. Their macro F1 is the "
    "harmonic mean of macro precision and recall, which the last column gives for our runs.",
    "dai_table6": "Quoted rows are from Chalkidis et al. (2021), as the paper gives them.",
}
_RATES = {"train": "train_docs_per_s", "test": "predict_docs_per_s"}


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


def metrics(results: Results, name: str) -> Table:
    arms, split = arms_in(results, name), TABLES_AND_FIGURES[name].split
    header, keys = key_columns(name, arms)
    columns = {metric: METRIC_NAMES[metric] for metric in _METRICS}
    if name == "dai_table6":
        columns = {metric: title for metric, title in columns.items() if "f1" in metric}
    columns["micro_f1_tuned"] = "Micro F1, tuned"
    if name == "dai_table3":
        columns["macro_f1_harmonic"] = "Macro F1, harmonic"
    table = Table(caption(name), ["Corpus", *header, *columns.values()], 1 + len(header))
    quoted = {k[1:3]: None for k in published() if k[0] == name and k[2].startswith(_QUOTED)}
    for corpus, setting in quoted:
        reported = (published().get((name, corpus, setting, split, metric)) for metric in columns)
        cells = [Cell(theirs.text, theirs.value) if theirs else Cell("–") for theirs in reported]
        model = f"{setting.removeprefix(_QUOTED)}, quoted"
        table.add(results.title(corpus), model, *["–"] * (len(header) - 1), *cells)
    for arm, key in zip(arms, keys, strict=True):
        cells = [result_cell(results, name, arm, split, metric) for metric in columns]
        table.add(results.title(arm.corpus), *key, *cells)
    table.notes = [
        f"Per cent on the {split} set, mean ± sd over seeds. The threshold is 0.5, or tuned on "
        "the dev set.",
        *([_NOTES[name]] if name in _NOTES else []),
        *choice_note(results, arms),
        results.basis(arms),
    ]
    return table


def familiarity(results: Results, name: str) -> Table:
    project = results.project
    model = project.subtoken_tokenizer
    table = Table(caption(name), ["Corpus", "Fragmentation ratio", "Masked-LM loss", "Perplexity"])
    corpora = results.corpora_feeding(name)
    for corpus in corpora:
        ratio = None
        if results.has(corpus, model):
            tokens, words = (
                results.gold(corpus).lengths("test", model, u) for u in ("tokens", "words")
            )
            ratio = tokens.sum() / max(words.sum(), 1)
        loss = results.measurement(corpus, project.paths.masked_lm(corpus, model)).get("test_loss")
        same = results.is_papers_corpus(corpus, model, "subtoken_model")
        table.add(
            results.title(corpus),
            beside_published(
                number(ratio, 3), (name, corpus, "", "test", "fragmentation_ratio"), same
            ),
            beside_published(number(loss, 3), (name, corpus, "", "test", "perplexity"), same),
            number(loss and math.exp(loss), 3),
        )
    table.notes = [
        f"{backbone_identity(project.backbones[model])} on the test set. The ratio is subtokens "
        "per word. The paper's 'perplexity' is near 1, so it is probably the loss, and is shown "
        "with our loss.",
        results.sizes(corpora),
    ]
    return table


def mark_column(cells: list[Cell]) -> None:
    """Make the best cell bold, underline the second, and shade those that score below the first."""
    shown = [None if cell.value is None else round(cell.value, 2) for cell in cells]
    ranked = sorted({value for value in shown if value is not None}, reverse=True)
    for cell, value in zip(cells, shown, strict=True):
        if value is not None:
            cell.bold, cell.underlined = ranked.index(value) == 0, ranked.index(value) == 1
            cell.shaded = shown[0] is not None and value < shown[0]


def _compare_with_first(
    results: Results, arms: list[Arm | None], cells: list[Cell], split: str
) -> None:
    for arm, cell in zip(arms[1:], cells[1:], strict=True):
        if arm and arms[0] and cell.value is not None and cells[0].value is not None:
            delta = difference(results, arm, arms[0], split, len(arms) - 1)
            cell.comparison = delta.cell().text


def quality(results: Results, name: str) -> Table:
    arms, split = arms_in(results, name), TABLES_AND_FIGURES[name].split
    by_place = {(arm.corpus, row_label(results, arm)): arm for arm in arms}
    models = list(dict.fromkeys(label for _, label in by_place))
    columns = {}
    for corpus in results.corpora_feeding(name):
        splits = {results.title(corpus): split}
        if split == "test" and "test_unseen" in results.project.catalog[corpus].splits:
            splits[f"{results.title(corpus)}, unseen"] = "test_unseen"
        for title, part in splits.items():
            column_arms = [by_place.get((corpus, model)) for model in models]
            metric = results.headline(corpus)
            columns[title] = [
                result_cell(results, name, arm, part, metric, 2) if arm else Cell("–")
                for arm in column_arms
            ]
            mark_column(columns[title])
            _compare_with_first(results, column_arms, columns[title], part)
    table = Table(caption(name), ["Model", *columns])
    for row in zip(models, *columns.values(), strict=True):
        table.add(*row)
    table.notes = [
        "Accuracy (single-label) or micro F1 (multi-label) in per cent, mean ± sd over "
        f"seeds. The best is bold, the second underlined, and scores below {models[0]} shaded "
        "(↓ in Markdown). The paper's figure for ToBERT on 20News is quoted from earlier work.",
        f"The marks compare means. report.html gives each difference from {models[0]}, with a "
        f"paired {interval_note(len(models) - 1)} in each column; * means that it excludes 0.",
        *choice_note(results, arms),
        results.basis(arms),
    ]
    return table


def _timed(results: Results, name: str) -> tuple[list[Arm], list[dict[str, Any]], str]:
    """Return the arms of the table's first study on its first corpus, their timings, and a note."""
    project = results.project
    study = project.studies_behind(name)[0]
    (corpus, timing), _ = project.timing(study)
    arms = [arm for arm in arms_in(results, name) if (arm.study, arm.corpus) == (study, corpus)]
    runs = results.measurement(corpus, project.paths.speed(corpus, timing)).get("runs", {})
    note = "Speed has not been measured."
    if first := next(iter(runs.values()), None):
        note = (
            f"Timed in one job, on {first['documents']:,} training documents of "
            f"{results.title(corpus)}. Device: {first['device']}, {first['precision']}. Backbone: "
            f"{backbones_of(arms)}. The paper's speeds come from other code and hardware."
        )
    return arms, [runs.get(arm.settings.name, {}) for arm in arms], note


def _speeds(name: str, arm: Arm, timing: dict[str, Any]) -> list[Cell]:
    return [
        beside_published(
            number(timing.get(rate)), (name, arm.corpus, arm.label, split, "docs_per_s"), False
        )
        for split, rate in _RATES.items()
    ]


def window(results: Results, name: str) -> Table:
    arms, timings, note = _timed(results, name)
    header, keys = key_columns(name, arms)
    table = Table(
        caption(name), [*header, "Micro F1", "Train, docs/s", "Test, docs/s"], len(header)
    )
    for arm, key, timing in zip(arms, keys, timings, strict=True):
        table.add(
            *key, result_cell(results, name, arm, "dev", "micro_f1"), *_speeds(name, arm, timing)
        )
    table.notes = [f"Dev-set scores in per cent, mean ± sd over seeds. {results.basis(arms)}", note]
    return table


def size(results: Results, name: str) -> Table:
    arms, timings, note = _timed(results, name)
    header, keys = key_columns(name, arms)
    columns = ["Parameters, millions", "Train, docs/s", "Test, docs/s"]
    table = Table(caption(name), [*header, *columns], len(header), notes=[note])
    for arm, key, timing in zip(arms, keys, timings, strict=True):
        count = number(timing["parameters"] / 1e6 if timing else None)
        place = (name, arm.corpus, arm.label, "", "parameters_m")
        beside_published(count, place, results.is_papers_run(arm))
        table.add(*key, count, *_speeds(name, arm, timing))
    return table


def relative(results: Results, name: str) -> Table:
    arms, timings, note = _timed(results, name)
    table = Table(caption(name), ["Model", "Train time", "Inference time", "Peak memory, GB"])
    for arm, timing in zip(arms, timings, strict=True):
        place = (name, arm.corpus, arm.label)
        cells = []
        for split, rate in _RATES.items():
            ratio = timings[0][rate] / timing[rate] if timing and timings[0] else None
            cells.append(beside_published(number(ratio, 2), (*place, split, "time_vs_bert"), False))
        memory = number(timing["peak_memory_bytes"] / 1e9 if timing else None)
        table.add(arm.label, *cells, beside_published(memory, (*place, "train", "gpu_gb"), False))
    table.notes = [
        f"Time is relative to {arms[0].label}. Sentences are ranked once beforehand, which is not "
        "timed. Memory depends on the token budget. On a CPU it covers the whole process.",
        note,
    ]
    return table


def tapt(results: Results, name: str) -> Table:
    columns = ["Max. length", "Batch size", "Learning rate", "Epochs", "Device hours"]
    table = Table(
        caption(name), ["Corpus", "Model", *columns, "Dev loss before", "Dev loss after"], 2
    )
    arms, devices = [arm for arm in arms_in(results, name) if arm.settings.tapt], set()
    for arm in arms:
        settings = arm.settings.pretraining()
        record = results.measurement(
            arm.corpus, results.project.paths.tapt(arm.corpus, settings.name)
        )
        cost, losses = record.get("cost"), record.get("dev_loss", {})
        hours = number(device_seconds(record) / 3600 if record else None, 2)
        devices |= {cost["device"]} if cost else set()
        table.add(
            *(results.title(arm.corpus), arm.variant or arm.label),
            *(number(settings.max_length, 0), number(settings.batch_size, 0)),
            *(f"{settings.learning_rate:g}", number(settings.epochs, 0)),
            beside_published(hours, (name, arm.corpus, arm.label, "train", "gpu_hours"), False),
            *(number(losses.get(when), 3) for when in ("before", "after")),
        )
    table.notes = [
        f"The loss is the masked-LM loss. Backbone: {backbones_of(arms) or 'none'}. Device: "
        f"{', '.join(sorted(devices)) or 'none yet'}.",
        results.sizes(results.corpora_feeding(name)),
    ]
    return table
