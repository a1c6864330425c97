"""The table that every study gets."""

import numpy as np

from longdoc.report.results import METRIC_NAMES, Results
from longdoc.report.table import Cell, Table, mean_sd, number
from longdoc.scoring.gold import Gold
from longdoc.scoring.metrics import evaluate
from longdoc.study.catalog import CORPORA

_OTHER_SPLITS = {"test_long": "Long only", "test_unseen": "Unseen", "dev": "Dev"}


def _majority(gold: Gold, split: str, metric: str) -> Cell:
    """The score of answering every document by the labels' shares in train."""
    truth = gold.matrix(split.removesuffix("_long"))
    if split == "test_long":
        truth = truth[gold.is_long("test")]
    scores = np.broadcast_to(gold.matrix("train").mean(0), truth.shape)
    value = evaluate(truth, scores, gold.task)[metric] if len(truth) else np.nan
    return Cell("–") if np.isnan(value) else number(100 * value)


def study_table(results: Results, study: str) -> Table:
    project = results.project
    arms, corpora = project.arms[study], project.corpora_of([study])
    headlines = list(dict.fromkeys(map(results.headline, corpora)))
    metrics = [*headlines, "macro_f1", "macro_auc"]
    metrics += ["micro_auc", "p_at_5"] if headlines == ["micro_f1"] else []
    unseen = any("test_unseen" in CORPORA[corpus].splits for corpus in corpora)
    others = [split for split in _OTHER_SPLITS if unseen or split != "test_unseen"]
    header = [*(METRIC_NAMES[m] for m in metrics), *(_OTHER_SPLITS[s] for s in others)]
    table = Table(project.config.studies[study].title or study, ["Corpus", "Setting", *header], 2)
    for corpus in corpora:
        columns = [("test", m) for m in metrics] + [(s, results.headline(corpus)) for s in others]
        splits = (*CORPORA[corpus].splits, "test_long")
        for arm in (arm for arm in arms if arm.corpus == corpus):
            cells = []
            for split, metric in columns:
                values = results.values(arm, split, metric)
                undefined = split not in splits or (results.finished(arm) and not len(values))
                cells.append(Cell("–") if undefined else mean_sd(values, len(arm.seeds)))
            table.add(results.title(corpus), arm.label, *cells)
        if results.has(corpus) and (gold := results.gold(corpus)).task != "multilabel":
            cells = [_majority(gold, s, m) if s in splits else Cell("–") for s, m in columns]
            table.add(results.title(corpus), "majority class", *cells)
    named = " or ".join(METRIC_NAMES[metric] for metric in headlines)
    table.notes = [
        f"Per cent on test, mean ± sd over seeds. The last {len(others)} columns give {named} on "
        "the test documents of over 512 tokens, "
        + ("on Hyperpartisan's articles that are in neither train nor dev, " if unseen else "")
        + "and on dev.",
        results.basis(arms),
    ]
    return table
