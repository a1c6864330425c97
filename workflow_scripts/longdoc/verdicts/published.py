"""The papers' published numbers."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PUBLISHED_SEEDS = 5  # in both papers
# (table, corpus, setting, split, metric)
Key = tuple[str, str, str, str, str]


@dataclass(frozen=True)
class Published:
    text: str
    value: float
    sd: float | None
    note: str


@cache
def published() -> dict[Key, Published]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        return {
            (row["table"], row["corpus"], row["setting"], row["split"], row["metric"]): Published(
                " ± ".join(filter(None, (row["value"], row["sd"]))),
                float(row["value"]),
                float(row["sd"]) if row["sd"] else None,
                row["note"],
            )
            for row in csv.DictReader(file)
        }
