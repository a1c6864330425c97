"""A stored curve: quality on held-out documents, against how much the model was given."""

from dataclasses import asdict, dataclass
from pathlib import Path

from longdoc.files import read_record, write_record
from longdoc.scoring.statistics import Interval

FORMAT = 1


@dataclass(frozen=True)
class Point:
    amount: int  # tokens read, or training documents
    share_cut: float  # of the documents: cut short, or left out
    quality: Interval  # micro-F1, as a fraction
    loss: Interval  # the whole's quality minus this, paired


@dataclass(frozen=True)
class Curve:
    points: list[Point]  # in rising order
    whole: Interval
    majority: float  # the score of always giving the most frequent label
    trained_on: int
    scored_on: dict[str, int]  # documents, by split; those of train are out of fold
    is_sampled: bool


def write_curve(path: Path, curve: Curve) -> None:
    write_record(path, FORMAT, asdict(curve))


def read_curve(path: Path) -> Curve | None:
    if not path.exists():
        return None
    stored = read_record(path, FORMAT)
    del stored["format"]
    points = [
        Point(**point | {key: Interval(**point[key]) for key in ("quality", "loss")})
        for point in stored["points"]
    ]
    stored.update(points=points, whole=Interval(**stored["whole"]))
    return Curve(**stored)
