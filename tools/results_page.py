"""Fills the tables of docs/results.md from the committed runs.

.venv/bin/python tools/results_page.py
"""

import re
from pathlib import Path

from longdoc.base.files import write_text
from longdoc.report.claims_page import answered_claims
from longdoc.report.study_tables import study_table
from longdoc.study.project import load_project
from longdoc.study.results import Results

ROOT = Path(__file__).parents[1]
PAGE, MEASURED = ROOT / "docs" / "results.md", ROOT / "results" / "measured"
SLOT = re.compile(r"(<!-- (?:study: (\w+)|claims) -->\n)(?:\|.*\n)*")
COLUMNS = {"Accuracy": "`test`", "Unseen": "`test_unseen`", "Dev": "`dev`"}


def study_lines(results: Results, study: str) -> list[list[str]]:
    made = study_table(results, study)
    rows = [dict(zip(made.header, (cell.text for cell in row), strict=True)) for row in made.rows]
    keys = ["Corpus", "Setting"] if len({row["Corpus"] for row in rows}) > 1 else ["Setting"]
    shown = [name for name in COLUMNS if name in made.header]
    return [
        [*map(str.lower, keys), *(COLUMNS[name] for name in shown)],
        ["---"] * len(keys) + ["---:"] * len(shown),
        *([row[name] for name in keys + shown] for row in rows),
    ]


def claims_lines(results: Results) -> list[list[str]]:
    lines = [
        ["corpus", "claim", "scores", "effect", "published", "verdict", "size"],
        ["---", "---", "---:", "---:", "---:", "---", "---"],
    ]
    for row in (row for answers in answered_claims(results) for row in answers.rows):
        scores = " / ".join(f"{score:.1f}" for score in row.scores)
        effect = "{:+.1f} ({:+.1f} to {:+.1f})".format(row.effect, *row.interval or ())
        published = "" if row.published is None else f"{row.published:+.1f}"
        names = f"`{row.corpus}`", f"`{row.key}`"
        lines.append([*names, scores, effect, published, row.verdict, row.size or ""])
    return lines


def table(results: Results, study: str | None) -> str:
    lines = study_lines(results, study) if study else claims_lines(results)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page() -> str:
    files = [ROOT / "config.yaml", MEASURED / "config.yaml"]
    results = Results(load_project(files, {"results_dir": str(MEASURED)}))
    text = PAGE.read_text(encoding="utf-8")
    return SLOT.sub(lambda slot: slot[1] + table(results, slot[2]), text)


if __name__ == "__main__":
    write_text(PAGE, page())
