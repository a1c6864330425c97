"""A table, and its forms: CSV, Markdown and LaTeX. Each escapes the user's text."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from longdoc.base.files import write_text
from longdoc.base.text import csv_text, markdown_safe

NOT_RUN = "not run"
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "↓": r"$\downarrow$",
    "−": "$-$",
}
_TO_LATEX = str.maketrans(_LATEX)


@dataclass
class Cell:
    text: str
    value: float | None = None
    sd: float | None = None
    bold: bool = False
    underlined: bool = False
    shaded: bool = False
    missing: bool = False
    published: "Cell | None" = None
    difference: float | None = None  # ours minus theirs, if the two are comparable
    uncertainty: float | None = None  # half the width of the difference's 95% interval
    interval: tuple[float, float] | None = None  # for a value that is itself a difference
    comparison: str = ""  # with another row, shown under the value in the page
    mark: str = ""  # "better", "worse", or empty where that interval holds 0

    @property
    def difference_text(self) -> str:
        """The difference from the published number, to as many decimals as the cell has."""
        digits = len(self.text.split()[0].partition(".")[2])
        spread = "" if self.uncertainty is None else f" ± {self.uncertainty:.{digits}f}"
        return f"Δ {self.difference:+z,.{digits}f}{spread}".replace("-", "−")


def number(value: float | None, digits: int = 1, sd: float | None = None) -> Cell:
    if value is None:
        return Cell(NOT_RUN, missing=True)
    text = f"{value:,.{digits}f}" + ("" if sd is None else f" ± {sd:.{digits}f}")
    return Cell(text, float(value), None if sd is None else float(sd))


def mean_sd(fractions: np.ndarray, seeds: int, digits: int = 1) -> Cell:
    """Return a cell with the mean and sample sd in per cent, and a note if seeds are missing."""
    if not len(fractions):
        return Cell(NOT_RUN, missing=True)
    points = 100 * fractions
    cell = number(points.mean(), digits, float(points.std(ddof=1)) if len(points) > 1 else None)
    if cell.sd is not None and not round(cell.sd, digits):
        cell.text = number(cell.value, digits).text  # "± 0.0" would read as certainty
    if len(points) < seeds:
        cell.text += f" ({len(points)} of {seeds})"
    return cell


@dataclass
class Table:
    title: str
    header: list[str]
    keys: int = 1  # how many columns name the row
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    name: str = ""  # for LaTeX's label

    def add(self, *cells: Cell | str) -> None:
        assert len(cells) == len(self.header)
        self.rows.append([Cell(cell) if isinstance(cell, str) else cell for cell in cells])

    def drop_empty_columns(self) -> None:
        """Drop the columns that hold only dashes. A column that waits for its runs stays."""
        columns = zip(*self.rows, strict=True)
        empty = [n for n, cells in enumerate(columns) if all(c.text == "–" for c in cells)]
        for index in reversed(empty):
            self.keys -= index < self.keys
            del self.header[index]
            for row in self.rows:
                del row[index]

    def shown(self) -> list[list[Cell]]:
        """Return the rows, with a blank for each key that repeats the one above it."""
        rows = []
        for above, row in zip([None, *self.rows], self.rows, strict=False):
            same = 0
            while above and same < self.keys - 1 and row[same].text == above[same].text:
                same += 1
            rows.append([Cell("")] * same + row[same:])
        return rows


def as_csv(table: Table) -> str:
    """Return the table as CSV, with numeric columns for deviations and published figures."""
    columns: list[list[object]] = []
    for index, name in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        columns.append([name, *(c.text if c.value is None else round(c.value, 4) for c in cells)])
        extras: dict[str, list[float | None]] = {
            "sd": [cell.sd for cell in cells],
            "published": [cell.published.value if cell.published else None for cell in cells],
            "difference": [cell.difference for cell in cells],
            "uncertainty": [cell.uncertainty for cell in cells],
            "low": [cell.interval[0] if cell.interval else None for cell in cells],
            "high": [cell.interval[1] if cell.interval else None for cell in cells],
        }
        for suffix, values in extras.items():
            if any(value is not None for value in values):
                columns.append(
                    [f"{name} {suffix}", *("" if v is None else round(v, 4) for v in values)]
                )
        if any(cell.interval for cell in cells):
            columns.append([f"{name} mark", *(cell.mark for cell in cells)])
    return csv_text(list(zip(*columns, strict=True)))


def as_markdown(table: Table) -> str:
    def styled(cell: Cell) -> str:
        text = markdown_safe(cell.text)
        text = f"**{text}**" if cell.bold else f"<u>{text}</u>" if cell.underlined else text
        return f"{text} ↓" if cell.shaded else text

    grid = [list(map(markdown_safe, table.header)), *([*map(styled, row)] for row in table.shown())]
    widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
    rule = ["-" * w if i < table.keys else "-" * (w - 1) + ":" for i, w in enumerate(widths)]
    lines = [
        "| "
        + " | ".join(
            text.ljust(width) if index < table.keys else text.rjust(width)
            for index, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        + " |"
        for row in [grid[0], rule, *grid[1:]]
    ]
    parts = [
        f"**{markdown_safe(table.title)}**",
        "\n".join(lines),
        *map(markdown_safe, table.notes),
    ]
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_TO_LATEX)


def as_latex(table: Table) -> str:
    def styled(cell: Cell) -> str:
        text = _latex(cell.text)
        text = rf"\textbf{{{text}}}" if cell.bold else text
        text = rf"\underline{{{text}}}" if cell.underlined else text
        return rf"\cellcolor[gray]{{0.88}}{text}" if cell.shaded else text

    columns = "l" * table.keys + "r" * (len(table.header) - table.keys)
    body = []
    for index, row in enumerate(table.shown()):
        if index and table.keys > 1 and row[0].text:
            body.append(r"\midrule")
        body.append(" & ".join(map(styled, row)) + r" \\")
    lines = [
        r"% Needs \usepackage{booktabs,colortbl,graphicx}",
        r"\begin{table}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(_latex, table.header)) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{_latex(' '.join([table.title + '.', *table.notes]))}}}",
        *([rf"\label{{tab:{table.name}}}"] if table.name else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def write_table(table: Table, paths: list[Path]) -> None:
    forms = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}
    for path, text in [(path, forms[path.suffix](table)) for path in paths]:
        write_text(path, text)
