"""What `compare` found out about the model that it exports. It holds no document's text."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from longdoc.files import read_record
from longdoc.scoring.calibration import Calibration
from longdoc.scoring.review import Threshold
from longdoc.text import fingerprint

FILE, FORMAT = "assessment.json", 1


def text_hash(text: str) -> str:
    return fingerprint(text)[:8].hex()


@dataclass(frozen=True)
class TrainingData:
    documents: int
    label_counts: list[int]
    reading: dict[str, Any]  # the flags that said how to read its labels and groups
    # These two are empty if the prepared texts were gone at the export.
    length_percentiles: list[float]  # in characters, from the 0th to the 100th
    text_hashes: list[str]


@dataclass(frozen=True)
class Assessment:
    calibration: Calibration
    review_thresholds: list[Threshold]
    held_out_documents: int  # that those two were fitted to
    training: TrainingData
    advice: list[tuple[str, str]]  # what would help most: a heading, and the text

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, ensure_ascii=False) + "\n"


def read_assessment(folder: Path) -> Assessment:
    stored = read_record(folder / FILE, FORMAT)
    return Assessment(
        Calibration(**stored["calibration"]),
        [Threshold(**each) for each in stored["review_thresholds"]],
        stored["held_out_documents"],
        TrainingData(**stored["training"]),
        [(heading, text) for heading, text in stored["advice"]],
    )
