"""Fills the manual's tables of benchmarks from the JSON files in results/measured.

.venv/bin/python tools/benchmark_tables.py
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from longdoc.base.files import write_text

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "docs" / "results.md", ROOT / "docs" / "performance.md"
SLOT = re.compile(r"(<!-- (\w+\.json): (\w+) -->\n)(?:\|.*\n)*")
Rows = Iterator[list[str]]  # the header first


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def interval(found: dict[str, float]) -> str:
    return "{} ({} to {})".format(*(percent(found[key]) for key in ("estimate", "low", "high")))


def quality(record: Any) -> Rows:
    yield ["corpus", "longdoc", "script", "fastText", "lead over the script, micro-F1"]
    for name, corpus in record["corpora"].items():
        rows = corpus["contenders"]
        scores = [f"{percent(r['micro_f1'])} / {percent(r['macro_f1'])}" for r in rows.values()]
        yield [f"`{name}`", *scores, interval(rows["script"]["lead_of_longdoc"])]


def trust(record: Any) -> Rows:
    yield ["corpus", "model", "calibration error", "promised 80%", "promised 90%"]
    for name, corpus in record["corpora"].items():
        for who in ("longdoc", "script"):
            row = corpus["contenders"][who]
            promises = [
                f"{p['share']:.0%} at {interval(p['precision'])}" if p["share"] else "none"
                for p in row["take_over"].values()
            ]
            yield [f"`{name}`", who, f"{row['calibration_error']:.3f}", *promises]


def costs(record: Any) -> Rows:
    yield ["corpus", "processor", "seconds", "peak GB", "documents predicted a second"]
    for name, corpus in record["corpora"].items():
        rows = [corpus["contenders"][who] for who in ("longdoc", "script")]
        yield [
            f"`{name}`",
            "AMD EPYC" if "AMD" in corpus["device"] else "Intel Xeon",
            " / ".join(f"{row['seconds']:.0f}" for row in rows),
            " / ".join(f"{row['peak_bytes'] / 1e9:.1f}" for row in rows),
            " / ".join(f"{row['predicted_documents_per_s']:,.0f}" for row in rows),
        ]


def coverage(record: Any) -> Rows:
    yield ["documents", "micro-F1", "macro-F1", "precision", "promise of 80%", "promise of 90%"]
    for size in sorted({case["documents"] for case in record["cases"]}):
        cases = [list(case.values())[2:] for case in record["cases"] if case["documents"] == size]
        spans = (f"{percent(min(c))} to {percent(max(c))}" for c in zip(*cases, strict=True))
        yield [f"{size:,}", *spans]


def _cases(record: Any) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    """Each case, and each contender's rows: training, then inference."""
    cases: dict[str, dict[str, list[Any]]] = {}
    for row in record["results"]:
        cases.setdefault(f"`{row['case']}`", {}).setdefault(row["contender"], []).append(row)
    yield from cases.items()


def speed(record: Any) -> Rows:
    yield ["case", "documents a minute", "× stock", "× paper", "share of the floor", "spread"]
    for case, rows in _cases(record):
        ours, cells = [row["docs_per_s"] for row in rows["longdoc"]], []
        for who, form in (("stock", ".2f"), ("paper", ".1f"), ("floor", ".0%")):
            pairs = zip(ours, rows.get(who, []), strict=False)
            cells.append(" / ".join(format(mine / row["docs_per_s"], form) for mine, row in pairs))
        spread = max(
            (max(row["each_docs_per_s"]) - min(row["each_docs_per_s"])) / row["docs_per_s"]
            for each in rows.values()
            for row in each
        )
        yield [case, " / ".join(f"{60 * each:.3g}" for each in ours), *cells, f"{spread:.0%}"]


def memory(record: Any) -> Rows:
    yield ["case", "longdoc", "stock", "saved activations, as a share of stock's"]
    for case, rows in _cases(record):
        peaks = [
            " / ".join(f"{row['peak_bytes'] / 1e9:.2f}" for row in rows.get(who, []))
            for who in ("longdoc", "stock")
        ]
        saved = [rows[who][0]["saved_bytes"] for who in ("longdoc", "stock") if who in rows]
        yield [case, *peaks, f"{saved[0] / saved[1]:.2f}" if len(saved) == 2 else ""]


def profile(record: Any) -> Rows:
    cases = record["shares"]
    yield ["work", *(f"`{case}`" for case in cases)]
    modes = [shares for case in cases.values() for shares in case.values()]
    for kind in dict.fromkeys(kind for shares in modes for kind in shares if kind != "seconds"):
        pairs = ((f"{s.get(kind, 0):.0%}" for s in case.values()) for case in cases.values())
        yield [kind, *map(" / ".join, pairs)]


def kernels(record: Any) -> Rows:
    yield ["part", "way", "milliseconds", "first call, seconds"]
    ways: dict[tuple[str, str], list[Any]] = {}
    for row in record["results"]:
        ways.setdefault((row["part"], row["way"]), []).append(row)
    for names, rows in ways.items():
        later = " / ".join(f"{1000 * row['seconds']:,.0f}" for row in rows)
        yield [*names, later, " / ".join(f"{row['first_call_seconds']:.1f}" for row in rows)]


def whole_run(record: Any) -> Rows:
    yield ["program", "seconds", "fastest to slowest", "peak GB"]
    for who, row in record["results"].items():
        span = f"{min(row['each_seconds']):.0f} to {max(row['each_seconds']):.0f}"
        yield [who, f"{row['seconds']:.0f}", span, f"{row['peak_bytes'] / 1e9:.1f}"]


TABLES: dict[str, Callable[[Any], Rows]] = {
    table.__name__: table
    for table in (quality, trust, costs, coverage, speed, memory, profile, kernels, whole_run)
}


def _filled(slot: re.Match[str]) -> str:
    record = json.loads((ROOT / "results" / "measured" / slot[2]).read_text(encoding="utf-8"))
    header, *rows = TABLES[slot[3]](record)
    are_numbers = [any(row[n][:1].isdigit() for row in rows) for n in range(len(header))]
    lines = [header, ["---:" if each else "---" for each in are_numbers], *rows]
    return slot[1] + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def filled(page: Path) -> str:
    return SLOT.sub(_filled, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        write_text(page, filled(page))
