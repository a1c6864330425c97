"""Decides which jobs are due, for both runners.

A job is due when an output is missing, or older than one of its triggers:

- A finished costly job has no triggers. Only changed data reruns it, by moving its results aside.
- A cheap job is triggered by its inputs and its source code.
- A stamp is a file that is rewritten when something changes that has no file time, such as the
  config, or when the job says that it is outdated.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from longdoc.base.files import short_hash, write_text
from longdoc.base.install import source_files
from longdoc.errors import LongdocError
from longdoc.jobs.table import Combine, DeviceJob, Job
from longdoc.study.backbones import check_same_weights
from longdoc.study.runs import changed_members

log = logging.getLogger(__name__)


@dataclass
class Reruns:
    """Finds each job's triggers. The defaults suit the local runner; Snakemake passes its own."""

    # False in a cluster job's own Snakemake, which is told what to make.
    is_deciding: bool = True
    waits_for_canaries: Callable[[], bool] = lambda: False
    # Makes Snakemake prepare the corpus first, if that is due, and then ask for the triggers again.
    wait_for_corpus: Callable[[str], object] = lambda corpus: None
    # Marks inputs that must exist, and whose times do not count.
    ancient: Callable[[list[Path]], list[Any]] = list
    _checked_backbones: set[str] = field(default_factory=set)
    _announced: set[Job] = field(default_factory=set)

    def triggers(self, job: Job) -> list[Path]:
        if not job.is_costly:
            return [*job.inputs(), *source_files(*job.sources), *self._stamp(job)]
        self._check_backbones(job)
        if not job.record.exists():
            return self._inputs_to_start(job)
        corpus = job.wildcards.get("corpus")
        if corpus and job.needs.has_raw(corpus):
            self.wait_for_corpus(corpus)  # preparing it may move the record aside
        if corpus and not all(file.exists() for file in job.outputs()):
            # A TAPT's record was kept and its weights were not. Only a run that needs them waits.
            inputs = job.inputs() if job.needs.obtainable(corpus) else []
            return self.ancient(inputs + self._canaries(job))
        if not (stamp := self._stamp(job)):
            return []
        if isinstance(job, Combine) and job not in self._announced:
            self._announced.add(job)
            names = " and ".join(changed_members(job.paths, job.corpus, job.record))
            log.warning("%s will be combined again, since %s changed.", job.record.parent, names)
        return self._inputs_to_start(job) + stamp

    def _inputs_to_start(self, job: Job) -> list[Path]:
        # The budget also applies to a file that the user asks for by name.
        if isinstance(job, DeviceJob) and not job.project.allows(job.record):
            raise LongdocError(
                f"{job.record} is not in the plan for a budget of {job.project.config.budget:g} "
                "GPU hours. Raise `budget` or leave it out. `longdoc plan` shows what it buys."
            )
        return job.inputs() + self._canaries(job)

    def _check_backbones(self, job: Job) -> None:
        if isinstance(job, DeviceJob) and self.is_deciding:
            for backbone in {each.backbone for each in job.settings} - self._checked_backbones:
                check_same_weights(job.paths, backbone)
                self._checked_backbones.add(backbone)

    def _canaries(self, job: Job) -> list[Path]:
        return (
            job.canary_files() if isinstance(job, DeviceJob) and self.waits_for_canaries() else []
        )

    def _stamp(self, job: Job) -> list[Path]:
        """Bring the job's stamp up to date, and return it. Empty if it needs none."""
        if not self.is_deciding:
            return []
        watched, is_outdated = job.watched(), job.record.exists() and job.is_outdated()
        if watched is None and not is_outdated:
            return []
        # Snakemake lists a folder once, and would miss a stamp that was added to it later.
        name = "-".join([job.rule, *job.wildcards.values()])
        path, text = job.paths.state / "stamps" / f"{name}.d" / "stamp", short_hash(watched)
        if is_outdated or not path.exists() or path.read_text() != text:
            write_text(path, text)
        return [path]
