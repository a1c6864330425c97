"""The finished runs in a comparison's folder."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

from longdoc.comparing.out_folder import earlier_config
from longdoc.errors import LongdocError
from longdoc.study.advice import CORPUS
from longdoc.study.paths import Paths
from longdoc.study.settings import Settings, backbone_slug


def finished_seeds(paths: Paths) -> dict[str, set[int]]:
    """By run name."""
    seeds = defaultdict(set)
    for file in sorted(paths.runs(CORPUS).glob("*/seed*/metrics.json")):
        if (number := file.parent.name.removeprefix("seed")).isdecimal():
            seeds[file.parts[-3]].add(int(number))
    return dict(seeds)


def finished_settings(paths: Paths) -> list[Settings]:
    """Of the runs that learned from the documents, and whose method is still as it was."""
    found = []
    for run, seeds in finished_seeds(paths).items():
        with suppress(LongdocError, ValueError, KeyError, TypeError):
            record = json.loads(paths.metrics(CORPUS, run, min(seeds)).read_bytes())
            settings = Settings.of(**record["settings"])
            if settings.name == run and not settings.kind.combines:
                found.append(settings)
    return found


def as_variant(settings: Settings) -> dict[str, Any]:
    defaults = settings.kind.all_defaults()
    changed = {key: value for key, value in settings.items() if value != defaults[key]}
    return {"method": settings.method} | changed


def length_tokenizer(paths: Paths, wanted: str) -> str:
    """The one that the finished runs used, so that all runs count the same documents as long."""
    earlier = earlier_config(paths.root).get("length_tokenizer")
    if not earlier or not finished_seeds(paths):
        return wanted
    return wanted if backbone_slug(earlier) == backbone_slug(wanted) else earlier
