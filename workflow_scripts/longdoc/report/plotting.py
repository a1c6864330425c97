"""The style that all figures share, and saving them with legible names in any alphabet."""

import json
import re
import textwrap
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from longdoc.base.files import atomic, write_text
from longdoc.methods.registry import method_names
from longdoc.report.table import Table, as_markdown

# seaborn's "colorblind" palette. Importing seaborn takes longer than drawing most figures.
COLOURS = [
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
]
# Shape as well as colour tells the methods apart. In this order, the methods that most often
# share a plot get colours that do not look alike.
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
    """Return a figure and its `panels` plots, each `width` by `height` inches."""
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
    """Label a logarithmic x axis with numbers such as 200, in place of powers of ten."""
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


@cache
def _characters_of(font_file: str) -> frozenset[str]:
    return frozenset(map(chr, get_font(font_file).get_charmap()))


def _fallback_families(missing: set[str]) -> tuple[list[str], set[str]]:
    """Return installed fonts that have some of these characters, and the characters none has."""
    # Last Resort has a box for every character.
    fonts = [f for f in fontManager.ttflist if f.style == "normal" and "Last Resort" not in f.name]
    fonts = [f for f in fonts if Path(f.fname).is_file()]  # matplotlib's list may be stale
    fonts.sort(key=lambda f: (f.weight != 400, "Sans" not in f.name, f.name, f.fname))
    families = []
    for font in fonts:
        if missing and (covered := missing & _characters_of(font.fname)):
            # Under its own name, matplotlib might choose another file, or warn of its weight.
            alias = replace(font, name=f"fallback {font.fname}", weight=400, stretch="normal")
            if alias not in fontManager.ttflist:
                fontManager.ttflist.append(alias)
            families.append(alias.name)
            missing = missing - covered
    return families, missing


def make_legible(figure: Figure) -> dict[str, str]:
    """Add fallback fonts, and replace each name that no font can draw with a number like `[1]`.

    Return the key from each number to its name.
    """
    for axes in figure.axes:
        axes.get_xticklabels()  # matplotlib creates tick labels only on demand
        axes.get_yticklabels()
    texts = figure.findobj(Text)
    used = {character for text in texts for character in text.get_text()} - {"\n"}
    families, missing = _fallback_families(used - _characters_of(findfont(FontProperties())))
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    if not missing:
        return {}
    lacking = re.escape("".join(missing))
    word = rf"[\w{lacking}]*[{lacking}][\w{lacking}]*"
    numbers: dict[str, str] = {}

    def numbered(text: str) -> str:
        def number(name: re.Match[str]) -> str:
            return numbers.setdefault(" ".join(name[0].split()), f"[{len(numbers) + 1}]")

        return re.sub(rf"{word}(?:\s{word})*", number, text)

    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        # An axis writes its labels anew when it is drawn.
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if missing & set("".join(labels)):
            axis.set_ticks(axis.get_ticklocs(), list(map(numbered, labels)))
    for text in texts:
        text.set_text(numbered(text.get_text()))
    return {number: name for name, number in numbers.items()}
