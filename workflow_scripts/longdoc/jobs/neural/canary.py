"""The short job that tries a method and a backbone on a node, before their runs are submitted."""

import logging
import platform
from dataclasses import replace
from typing import Any

from accelerate import Accelerator

from longdoc.base.files import remove, write_record
from longdoc.base.formats import CANARY_FORMAT
from longdoc.errors import LongdocError, first_line
from longdoc.jobs.neural.synthetic import (
    SyntheticRun,
    measure_speeds,
    release_memory,
    train_and_resume,
)
from longdoc.methods.settings import backbone_slug
from longdoc.neural import device
from longdoc.study.canaries import Canaries, Canary
from longdoc.study.project import Project

log = logging.getLogger(__name__)
_SPEEDS = ("train_docs_per_s", "predict_docs_per_s")


def _speeds(run: SyntheticRun, accelerator: Accelerator) -> dict[str, Any]:
    release_memory(accelerator)
    trainer = run.trainer(accelerator)
    for name, weight in trainer.model.named_parameters():
        if not weight.isfinite().all():
            raise LongdocError(
                f"backbone '{run.settings.backbone}' is damaged: {name} is not finite. Delete "
                f"{run.backbone_folder} to have it fetched again."
            )
    return measure_speeds(trainer)


def _try_out(project: Project, canary: Canary) -> None:
    paths, hardware, settings = project.paths, project.config.hardware, canary.settings
    accelerator = device.start_accelerator(hardware.precision)
    short, longest = canary.lengths
    run = SyntheticRun(
        settings,
        paths.backbone(backbone_slug(settings.backbone)),
        longest,
        tapt=canary.tapt,
        token_budget=hardware.token_budget,
        title=f"{canary.title}, at {longest} tokens",
    )
    short_run = replace(run, length=short, title=f"{canary.title}, at {short} tokens")
    speeds = {short: _speeds(short_run, accelerator)}
    # Write beside the runs' checkpoints, to test the disk that they will use.
    scratch = paths.checkpoints / f"_canary-{canary.name}"
    if accelerator.is_main_process:
        remove(scratch)
    try:
        measured = train_and_resume(run, accelerator, scratch)
    finally:
        if accelerator.is_main_process:
            remove(scratch)
    speeds[longest] = {key: measured.pop(key) for key in _SPEEDS}
    record = {
        "settings": settings.in_use(),
        "tapt": canary.tapt,
        "node": platform.node(),
        "device": device.device_name(accelerator.device),
        "processes": accelerator.num_processes,
        "precision": device.precision_of(accelerator),
        "speeds": [
            {"length": length, "tokens_read": settings.tokens_read(length), **speed}
            for length, speed in speeds.items()
        ],
        **measured,
    }
    if accelerator.is_main_process:
        write_record(paths.canary(canary.name), CANARY_FORMAT, record)


def _cause(error: Exception) -> str:
    if isinstance(error, LongdocError):
        return str(error)
    cause = f"{type(error).__name__}: {first_line(error).rstrip('.')}."
    if "no kernel image" in cause or "driver" in cause:
        return (
            f"{cause} This torch does not suit the GPU or its driver. Set `cluster.cuda: 12`, or "
            "choose other nodes with cluster.gpu_type or cluster.constraint."
        )
    return f"{cause} The traceback is in the canary's log."


def run_canary(project: Project, canary: str) -> None:
    try:
        _try_out(project, Canaries(project).named[canary])
    except Exception as error:  # a driver, a disk and each library raise their own
        log.info("the canary's traceback", exc_info=True)
        raise LongdocError(f"on {platform.node()}, {_cause(error)}") from error
