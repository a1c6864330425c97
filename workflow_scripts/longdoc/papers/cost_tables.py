"""Tables of time, memory and size. All the speeds in one table come from one job."""

from typing import Any

from longdoc.report.rows import arms_in, beside_published, key_columns, result_cell
from longdoc.report.table import Cell, Table, number
from longdoc.study.grid import Arm
from longdoc.study.results import Results, backbones_of
from longdoc.study.runs import device_seconds
from longdoc.study.targets import caption

_RATES = {"train": "train_docs_per_s", "test": "predict_docs_per_s"}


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
