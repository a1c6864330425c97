"""Quality by document length and by label, on the test set."""

import numpy as np
from matplotlib.figure import Figure

from longdoc.report.plotting import canvas, footnote, method_style
from longdoc.report.results import METRIC_NAMES, Results
from longdoc.report.table import Cell, Table, mean_sd, number
from longdoc.report.verdicts import match_counts
from longdoc.scoring.metrics import decide
from longdoc.scoring.record import read_scores

_BANDS, _MIN_PER_BAND = 4, 10


def length_breakdown(results: Results, study: str) -> Figure:
    arms = [arm for arm in results.project.arms[study] if results.finished(arm)]
    corpus = results.project.arms[study][0].corpus
    lengths = results.gold(corpus).lengths("test")
    count = min(max(len(lengths) // _MIN_PER_BAND, 1), _BANDS)
    bands = np.array_split(np.argsort(lengths, kind="stable"), count)
    weights = np.array([np.isin(np.arange(len(lengths)), band) for band in bands], float)
    figure, (axes,) = canvas(1, 5.2, 3.0)
    for index, arm in enumerate(arms):
        points = 100 * match_counts(results, arm, "test").f1(weights)
        spread = points.std(1, ddof=1) if points.shape[1] > 1 else None
        places = np.arange(count) + 0.05 * (index - (len(arms) - 1) / 2)
        axes.errorbar(
            places,
            points.mean(1),
            spread,
            label=arm.label,
            linewidth=1,
            **method_style(arm.settings.method),
        )
    names = [f"{lengths[b].min():,} to {lengths[b].max():,}\n({len(b):,} documents)" for b in bands]
    axes.set_xticks(range(count), names)
    axes.set(
        xlabel="Tokens, estimated from words" if results.project.counts_words() else "Tokens",
        ylabel=f"{METRIC_NAMES[results.headline(corpus)]} on the test set (%)",
        xlim=(-0.5, count - 0.5),
    )
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    footnote(figure, f"Mean ± sd over seeds. {results.basis(arms)}")
    return figure


def label_breakdown(results: Results, study: str) -> Table:
    arms = results.project.arms[study]
    gold = results.gold(arms[0].corpus)
    truth, in_train = gold.matrix("test"), gold.matrix("train").sum(0)
    in_test, f1 = truth.sum(0), []
    for arm in arms:
        predicted = (
            decide(read_scores(p, "test", len(gold.labels)), gold.task)
            for p in results.finished(arm)
        )
        seeds = [2 * (truth & s).sum(0) / np.maximum(in_test + s.sum(0), 1) for s in predicted]
        f1.append(np.reshape(seeds, (-1, len(gold.labels))))
    table = Table(
        "Results by label", ["Label", "In train", "In test", *(arm.label for arm in arms)]
    )
    for label in np.argsort(-in_train, kind="stable"):
        cells = [
            mean_sd(by_seed[:, label], len(arm.seeds)) if in_test[label] else Cell("–")
            for arm, by_seed in zip(arms, f1, strict=True)
        ]
        table.add(gold.labels[label], number(in_train[label], 0), number(in_test[label], 0), *cells)
    table.notes = [
        "Test-set F1 in per cent, mean ± sd over seeds. Labels not in the test set have no F1.",
        results.basis(arms),
    ]
    return table
