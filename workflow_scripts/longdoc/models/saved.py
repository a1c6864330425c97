"""A saved model: one folder of JSON and safetensors, with nothing in it that can run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from longdoc.files import atomic, write_record
from longdoc.study.catalog import Task
from longdoc.study.settings import Settings, backbone_identity

FORMAT = 1
CARD, WEIGHTS = "longdoc.json", "model.safetensors"


@contextmanager
def saving(folder: Path, settings: Settings, task: Task, labels: list[str]) -> Iterator[Path]:
    """Yields the folder to write the weights into."""
    used = settings.in_use()
    if "backbone" in used:
        used["backbone"] = backbone_identity(settings.backbone)
    with atomic(folder) as scratch:
        write_record(scratch / CARD, FORMAT, {"settings": used, "task": task, "labels": labels})
        yield scratch
