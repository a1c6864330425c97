"""The job that fits any method that needs no GPU, with one seed."""

import time
from functools import partial

from longdoc.cluster.claim import claim
from longdoc.corpora.store import read_texts
from longdoc.host import cpu_name, granted_cores, peak_resident_bytes
from longdoc.method import Method, Split
from longdoc.plugins import blaming, checked_scores
from longdoc.saved import save_model
from longdoc.scoring.code_digest import code_digest
from longdoc.scoring.gold import Gold
from longdoc.scoring.record import write_run
from longdoc.study.project import Project
from longdoc.study.settings import Settings


def split_of(gold: Gold, name: str) -> Split:
    texts = partial(read_texts, gold.project.paths, gold.corpus, name)
    return Split(name, texts, gold.matrix(name), gold.groups(name))


def keep_model(gold: Gold, method: Method, settings: Settings, seed: int) -> None:
    """Save a run's model, if the config keeps weights."""
    if gold.project.config.keep_weights:
        folder = gold.project.paths.run_model(gold.corpus, settings.name, seed)
        columns = gold.description.get("text_columns")
        save_model(folder, method, settings, gold.task, gold.labels, columns)


def fit(project: Project, corpus: str, run: str, seed: str) -> None:
    gold, record = Gold(project, corpus), project.paths.metrics(corpus, run, seed)
    settings = project.runs[corpus, run]
    with claim(project.paths, record, gold.description["digest"]), blaming(settings.method):
        if not record.exists():
            _fit(gold, settings, int(seed))


def _fit(gold: Gold, settings: Settings, seed: int) -> None:
    method = settings.new_method(gold.task, gold.labels)
    code_digest(settings.kind)  # kept, in case the code is edited during the run
    started = time.perf_counter()
    method.fit(split_of(gold, "train"), split_of(gold, "dev"), seed)
    trained, scores = time.perf_counter(), {}
    for split in gold.scored_splits:
        given = method.scores(split_of(gold, split).texts)
        scores[split] = checked_scores(settings.method, given, gold.counts[split], len(gold.labels))
    record = method.training_record()
    record["cost"] = {
        "device": cpu_name(),
        "processes": 1,
        "threads": granted_cores(),
        "precision": "fp32",
        "train_seconds": trained - started,
        "train_docs_per_s": gold.counts["train"] / (trained - started),
        "predict_docs_per_s": sum(map(len, scores.values())) / (time.perf_counter() - trained),
        "peak_memory_bytes": peak_resident_bytes(),
        **record["cost"],
    }
    held_out = {
        split: checked_scores(settings.method, given, gold.counts[split], len(gold.labels))
        for split, given in method.held_out_scores().items()
    }
    keep_model(gold, method, settings, seed)
    write_run(gold, settings, seed, scores, held_out, **record)
