"""Plots of each seed's result: a violin where there are enough, and else an interval."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from longdoc.report.plotting import COLOURS, FAINT, INK, canvas, footnote, mark_missing
from longdoc.report.results import METRIC_NAMES, Results
from longdoc.report.rows import axis_name
from longdoc.scoring.statistics import half_width
from longdoc.study.grid import Arm, spelled

_FEWEST_FOR_VIOLIN = 4
SEEDS_NOTE = "A dot is one seed, a bar is their mean, and a whisker is its 95% interval over seeds."


def draw_violin(
    axes: Axes, position: float, points: np.ndarray, colour: int, side: int = 0
) -> None:
    """The seeds' density, each seed, their mean and its interval. `side` -1 or 1 draws a half."""
    left, right = (position + 0.36 * edge for edge in {0: (-1, 1), -1: (-1, 0), 1: (0, 1)}[side])
    if not len(points):
        where = axes.get_xaxis_transform()
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "color": FAINT,
            "fontsize": 7,
            "rotation": 90,
        }
        axes.text((left + right) / 2, 0.5, "not run", transform=where, **style)
        return
    is_spread = np.ptp(points) > 1e-9
    if is_spread and len(points) >= _FEWEST_FOR_VIOLIN:
        import seaborn as sns  # here, since it takes seconds

        sns.violinplot(
            x=np.full(len(points), float(position)),
            y=points,
            hue=[side] * len(points) if side else None,
            hue_order=[-1, 1] if side else None,
            palette=[COLOURS[colour]] * 2 if side else None,
            color=None if side else COLOURS[colour],
            split=bool(side),
            dodge=bool(side),
            native_scale=True,
            width=0.72,
            cut=1,
            inner=None,
            linewidth=0,
            alpha=0.55,
            saturation=1,
            legend=False,
            ax=axes,
        )
    axes.hlines(points.mean(), left, right, color=COLOURS[colour], linewidth=2)
    if is_spread:
        width = half_width([(points.var(ddof=1) / len(points), len(points) - 1)])
        low, high = np.clip([points.mean() - width, points.mean() + width], 0, 100)
        reach = [[points.mean() - low], [high - points.mean()]]
        place = position + 0.18 * side
        axes.errorbar(place, points.mean(), reach, color=COLOURS[colour], linewidth=1, capsize=3)
    spread = np.linspace(-0.1, 0.1, len(points) + 2)[1:-1] + position + 0.18 * side
    axes.scatter(spread, points, s=9, color=INK, zorder=3, linewidths=0)


def name_positions(axes: Axes, names: list[str]) -> None:
    crowded = len(names) * max(len(line) for name in names for line in name.split("\n")) > 52
    slant: dict[str, Any] = (
        {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_xlim(-0.6, len(names) - 0.4)
    axes.grid(visible=False, axis="x")


def _name_arms(axes: Axes, arms: list[Arm]) -> None:
    """Settings that every arm varies are named once, under the axis."""
    keys = [key for key, _ in arms[0].varied]
    if not keys or any([key for key, _ in arm.varied] != keys for arm in arms):
        name_positions(axes, [arm.label for arm in arms])
        return
    values = ([arm.variant, *(spelled(value) for _, value in arm.varied)] for arm in arms)
    name_positions(axes, [", ".join(filter(None, parts)) for parts in values])
    axes.set_xlabel(", ".join(map(axis_name, keys)))


def study_figure(results: Results, study: str) -> Figure:
    corpora, arms = results.project.corpora_of([study]), results.project.arms[study]
    most = max(sum(arm.corpus == corpus for arm in arms) for corpus in corpora)
    figure, panels = canvas(len(corpora), 5.2, 3.3 if most < 7 else 4.2)
    for corpus, axes in zip(corpora, panels, strict=True):
        metric = results.headline(corpus)
        split = results.comparison_split(corpus)
        here = [arm for arm in arms if arm.corpus == corpus]
        axes.set(title=results.title(corpus), ylabel=f"{METRIC_NAMES[metric]} on {split} set (%)")
        if not any(map(results.finished, here)):
            mark_missing(axes)
            continue
        variants = list(dict.fromkeys(arm.variant or arm.settings.method for arm in here))
        for position, arm in enumerate(here):
            colour = variants.index(arm.variant or arm.settings.method) % len(COLOURS)
            draw_violin(axes, position, 100 * results.values(arm, split, metric), colour)
        _name_arms(axes, here)
    if title := results.project.config.studies[study].title:
        figure.suptitle(textwrap.fill(title, int(figure.get_figwidth() * 13)), fontsize=10)
    footnote(figure, f"{SEEDS_NOTE} {results.basis(arms)}")
    return figure
