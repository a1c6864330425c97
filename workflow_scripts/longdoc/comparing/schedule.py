"""Which steps fit in the time that is left, and the record of what was done and left out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from longdoc.comparing.speed import Cost, Speed
from longdoc.files import write_record
from longdoc.study.grid import Arm
from longdoc.study.project import Project

FORMAT = 1
_MARGIN = 1.2  # on the minutes that are advised, since the next measurement of speed will differ


@dataclass(frozen=True)
class Step:
    name: str
    cost: Cost
    work: Callable[[Project], None] | None = None  # in this process, or else by the workflow
    target: Path | None = None  # the file to ask the workflow for
    log: tuple[str, ...] = ()
    run: tuple[Arm, int] | None = None  # the arm and seed that it trains
    is_required: bool = False  # whatever the time
    needs: tuple[str, ...] = ()  # the unfinished steps that must come first
    unless: str | None = None  # a step that makes this one needless
    followed_by: tuple[Cost, ...] = ()  # what must fit after it, for it to be of use


def fitting(steps: Sequence[Step], seconds: float, speed: Speed) -> list[Step]:
    """In their order, those that fit. A step that does not fit gives way to later ones."""
    chosen: dict[str, Step] = {}
    for step in steps:
        if step.unless in chosen or not chosen.keys() >= set(step.needs):
            continue
        cost = speed.seconds(step.cost)
        if step.is_required or cost + sum(map(speed.seconds, step.followed_by)) <= seconds:
            chosen[step.name] = step
            seconds -= cost
    return list(chosen.values())


def _rounded_up(minutes: float) -> float:
    return math.ceil(minutes) if minutes > 1 else math.ceil(10 * minutes) / 10


def left_out_for_time(
    steps: Sequence[Step], speed: Speed, overhead: float, allowed: float | None = None
) -> list[dict[str, Any]]:
    """Each with the --minutes that would include it, and the steps that go before it.

    `overhead` is the seconds that a comparison takes besides these steps.
    """

    def seconds(cost: Cost) -> float:
        return max(speed.seconds(cost), speed.uncorrected_seconds(cost))

    rows = []
    for step in steps:
        overhead += seconds(step.cost)
        needed = _MARGIN * (overhead + sum(map(seconds, step.followed_by))) / 60
        needed = _rounded_up(max(needed, _MARGIN * (allowed or 0)))
        rows.append(
            {
                "step": step.name,
                "minutes": round(speed.seconds(step.cost) / 60, 2),
                "why": f"It did not fit. --minutes {needed:.10g} would include it.",
                "minutes_to_include": needed,
            }
        )
    return rows


@dataclass
class Schedule:
    minutes: float | None
    device: str
    done: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[dict[str, Any]] = field(default_factory=list)
    is_finished: bool = False

    def write(self, file: Path) -> None:
        write_record(file, FORMAT, vars(self))
