"""Dai et al.'s tables of results."""

import math

from longdoc.methods.settings import backbone_identity
from longdoc.report.rows import arms_in, beside_published, choice_note, key_columns, result_cell
from longdoc.report.table import Cell, Table, number
from longdoc.study.results import METRIC_NAMES, Results
from longdoc.study.targets import TABLES_AND_FIGURES, caption
from longdoc.verdicts.published import published

_METRICS = ("macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5")
_QUOTED = "quoted: "
_NOTES = {
    "dai_table3": "Quoted rows are earlier work, as the paper gives it. Their macro F1 is the "
    "harmonic mean of macro precision and recall, which the last column gives for our runs.",
    "dai_table6": "Quoted rows are from Chalkidis et al. (2021), as the paper gives them.",
}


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
