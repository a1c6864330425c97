"""The look that all figures share, and the way they are saved."""

import json
import textwrap
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from longdoc.files import atomic, write_text
from longdoc.report.fonts import make_legible
from longdoc.report.table import Table, as_markdown
from longdoc.study.registry import method_names

# seaborn's "colorblind" palette. Importing seaborn takes longer than drawing most figures.
COLOURS = [
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
]
# Shape as well as colour tells the methods apart. The order keeps look-alike colours from the
# methods that most often share a plot.
_METHOD_COLOURS = [COLOURS[index] for index in (7, 1, 9, 8, 2, 5, 0, 4, 3, 6)]
_MARKERS = "osD^vP<X>*"
INK, FAINT = "#222222", "#666666"
_FOOTNOTE_STYLE: dict[str, Any] = {"x": 0.01, "ha": "left", "fontsize": 7, "color": FAINT}
_STYLE = {
    "text.parse_math": False,  # a "$" in a name is text
    "pdf.fonttype": 42,  # the kind that journals accept
    "font.sans-serif": ["Arial", "DejaVu Sans"],
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.2,
    "lines.markersize": 4.8,
    "lines.markeredgewidth": 1,
    **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], 10),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 9.2),
}


def method_style(method: str) -> dict[str, Any]:
    place = method_names().index(method)
    turn, colour = divmod(place, len(_METHOD_COLOURS))
    return {"color": _METHOD_COLOURS[colour], "marker": _MARKERS[(place + turn) % len(_MARKERS)]}


def canvas(panels: int, width: float, height: float, columns: int = 2) -> tuple[Figure, list[Axes]]:
    """A figure of `panels` plots, each of that size in inches."""
    matplotlib.style.use(["seaborn-v0_8-whitegrid", "seaborn-v0_8-paper", _STYLE])
    columns = min(columns, max(panels, 1))
    rows = -(-max(panels, 1) // columns)
    figure = Figure(figsize=(width * columns, height * rows + 0.4), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(max(panels, 1))]
    return figure, axes


def mark_missing(axes: Axes, text: str = "not run") -> None:
    axes.text(0.5, 0.5, text, ha="center", va="center", color=FAINT, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def plain_log_ticks(axes: Axes, form: str, every_decade_only: bool) -> None:
    """Numbers such as 200 on a logarithmic x axis, in place of powers of ten."""
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if every_decade_only else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format(value, form)))
    axes.xaxis.set_minor_formatter(NullFormatter())


def footnote(figure: Figure, text: str) -> None:
    wrapped = textwrap.fill(text, int(figure.get_figwidth() * 17.5), break_on_hyphens=False)
    extra_lines = max(wrapped.count("\n") - 3, 0)  # they must not squeeze the plots
    figure.set_figheight(figure.get_figheight() + 0.12 * extra_lines)
    figure.supxlabel(wrapped, **_FOOTNOTE_STYLE)


def save_figure(figure: Figure, paths: list[Path]) -> None:
    key, key_file = make_legible(figure), paths[0].with_suffix(".key.md")
    key_file.unlink(missing_ok=True)
    if key:
        table = Table("Names that no installed font can draw", ["In the figure", "Name"], keys=2)
        for number, name in key.items():
            table.add(number, name)
        write_text(key_file, as_markdown(table))
        note = f"Numbers in brackets stand for names: see report.html, or {key_file.name}."
        lines = filter(None, [figure.get_supxlabel(), note])
        figure.supxlabel("\n".join(lines), **_FOOTNOTE_STYLE)
    for path in paths:
        # Without a date, the same results give the same file.
        metadata: dict[str, Any] = {"CreationDate": None} if path.suffix == ".pdf" else {}
        if key and path.suffix == ".png":
            metadata["Key"] = json.dumps(key)  # for the page
        with atomic(path) as scratch:
            figure.savefig(scratch, dpi=200, metadata=metadata)
