"""What the user asked of a comparison."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from longdoc.base.gpus import usable_gpus
from longdoc.errors import LongdocError
from longdoc.study.project import read_config

DEFAULT_MINUTES = 10
_SHORTEST_LENGTH = 4
# Config keys that change what `all` builds, which only the workflow can follow.
_WORKFLOW_KEYS = {"budget", "partial", "select", "recommend"}


def absolute(name: str) -> str:
    """Return an existing path as absolute, since the workflow runs inside --out."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name


@dataclass(frozen=True)
class Request:
    """The flags of `longdoc compare`. `corpus` has the keys of a corpus in the config."""

    corpus: dict[str, Any]
    out: Path
    minutes: float | None = None
    methods: list[str] | None = None
    backbone: str | None = None
    max_length: int | None = None
    seeds: int | None = None
    tapt: bool = False
    profile: str | None = None
    configfile: Path | None = None
    examples: bool = True
    dry_run: bool = False
    reports: bool = True  # False where only the model is wanted
    verbose: bool = True

    def __post_init__(self) -> None:
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise LongdocError(f"--minutes is {self.minutes:g}. Give a number above 0, such as 5.")
        if self.max_length is not None and self.max_length < _SHORTEST_LENGTH:
            raise LongdocError(f"--max-length must be {_SHORTEST_LENGTH} tokens or more.")

    @cached_property
    def extra_config(self) -> dict[str, Any]:
        return read_config(self.configfile) if self.configfile else {}

    def section(self, key: str) -> dict[str, Any]:
        """Return a section of the extra config. One of the wrong type is refused on loading."""
        value = self.extra_config.get(key)
        return value if isinstance(value, dict) else {}

    @cached_property
    def on_gpu(self) -> bool:
        if self.profile:
            return bool(self.section("cluster").get("gpus", 1))
        return bool(usable_gpus())

    @property
    def needs_whole_workflow(self) -> bool:
        return any(self.extra_config.get(key) for key in _WORKFLOW_KEYS)

    @property
    def says_what_to_run(self) -> bool:
        in_config = self.needs_whole_workflow or {"studies", "seeds"} & self.extra_config.keys()
        return bool(self.methods or self.seeds or in_config)

    @property
    def is_automatic(self) -> bool:
        """Whether longdoc chooses the transformers, their backbones and the seeds."""
        return not (self.says_what_to_run or self.backbone or self.tapt)

    @property
    def minutes_allowed(self) -> float | None:
        is_unlimited = self.says_what_to_run or self.on_gpu or self.profile
        return self.minutes or (None if is_unlimited else DEFAULT_MINUTES)
