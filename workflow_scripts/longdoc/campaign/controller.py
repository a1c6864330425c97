"""What the Snakemake process does before it starts any job."""

import os
import signal
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from longdoc.base.files import write_text
from longdoc.base.locks import lock_file, try_lock
from longdoc.base.processes import end_with_supervisor
from longdoc.campaign.patches.slurm_plugin import watch_jobs
from longdoc.campaign.slurm import cancel_campaign
from longdoc.errors import LongdocError
from longdoc.study.paths import Paths
from longdoc.study.run_lock import forget_finished


def obey_supervisor(has_cluster_jobs: bool) -> None:
    """End at once on SIGTERM, where Snakemake would wait for its jobs and report each as failed.

    Cluster jobs are cancelled first, which Snakemake does on a KeyboardInterrupt.
    """
    if end_with_supervisor():
        handler = signal.default_int_handler if has_cluster_jobs else signal.SIG_DFL
        signal.signal(signal.SIGTERM, handler)


def _newest_checkpoint(paths: Paths, job: Any) -> list[Path]:
    outputs = map(Path, job.output)
    records = (file for file in outputs if file.name in ("metrics.json", "tapt.json", "refit.json"))
    return sorted(file for r in records for file in paths.unfinished(r).glob("step-*"))[-1:]


def take_control(paths: Paths, on_slurm: bool) -> ExitStack:
    """Lock the results folder, clear up after the last campaign, and return the lock to hold."""
    held = ExitStack()  # unlike Snakemake's own lock, this needs no unlocking after a crash
    if not try_lock(held.enter_context(lock_file(paths.controller_lock))):
        raise LongdocError(
            f"another workflow is running in {paths.root}. Wait for it, or stop it first."
        )
    last_campaign = paths.state / "slurm-job-name"
    if on_slurm:
        if last_campaign.exists():
            # Nothing watches those jobs now. Their runs go on from their checkpoints.
            cancel_campaign(last_campaign.read_text())
        # A requeued job would overwrite the output of its earlier tries.
        os.environ.setdefault("SBATCH_OPEN_MODE", "append")
        watch_jobs(
            partial(_newest_checkpoint, paths), cache(lambda name: write_text(last_campaign, name))
        )
    forget_finished(paths)
    return held
