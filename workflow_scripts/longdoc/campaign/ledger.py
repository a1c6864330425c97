"""The jobs behind some studies, and the GPU hours that each has cost or will cost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from longdoc.methods.settings import Settings, plain_masked_lm
from longdoc.study.costs import Price
from longdoc.study.grid import Arm
from longdoc.study.prices import Prices
from longdoc.study.project import Project
from longdoc.study.runs import device_seconds, read_run
from longdoc.study.targets import TABLES_AND_FIGURES


@dataclass(frozen=True)
class Job:
    record: Path
    kind: Literal["train", "tapt", "speed", "masked_lm"]
    corpus: str
    settings: tuple[Settings, ...] = field(compare=False)  # several only in a job that times them
    log: Path = field(compare=False)
    members: tuple[Path, ...] = field(default=(), compare=False)  # the records that it combines

    @property
    def trains(self) -> bool:
        return self.kind in ("train", "tapt")

    @property
    def uses_gpu(self) -> bool:
        return self.settings[0].kind.neural


class Ledger:
    """Looks at each record once. Make another to see later runs."""

    def __init__(self, project: Project) -> None:
        self.project, self.paths, self.prices = project, project.paths, Prices(project)
        self._prices: dict[tuple[str, Settings, bool], Price] = {}
        self._finished: dict[Job, bool] = {}

    def run(self, arm: Arm, seed: int) -> Job:
        place = arm.corpus, arm.settings.name
        log = self.paths.log("train", *place, f"seed{seed}")
        record = self.paths.metrics(*place, seed)
        members = tuple(self.project.member_metrics(arm.corpus, arm.settings, seed))
        return Job(record, "train", arm.corpus, (arm.settings,), log, members)

    def tapt(self, arm: Arm) -> Job:
        settings = arm.settings.pretraining()
        place = arm.corpus, settings.name
        log = self.paths.log("tapt", *place)
        return Job(self.paths.tapt(*place), "tapt", arm.corpus, (settings,), log)

    def to_run(self, arms: Iterable[Arm], seed: int) -> set[Job]:
        """The runs of one seed, and the TAPT that the unfinished ones start from."""
        jobs = set()
        for arm in arms:
            jobs.add(run := self.run(arm, seed))
            if arm.settings.tapt and not self.is_finished(run):
                jobs.add(self.tapt(arm))
        return jobs

    def _measurements(self, study: str) -> list[Job]:
        project, paths, jobs = self.project, self.paths, []
        needs = {
            need for name in project.fed_by([study]) for need in TABLES_AND_FIGURES[name].needs
        }
        place, timed = project.timing(study)
        if "speed" in needs and timed:
            log = paths.log("speed", *place)
            jobs.append(Job(paths.speed(*place), "speed", place[0], tuple(timed), log))
        for corpus in project.corpora_of([study]) if "masked_lm" in needs else []:
            place = corpus, project.subtoken_tokenizer
            settings = plain_masked_lm(project.backbones[project.subtoken_tokenizer])
            log = paths.log("masked_lm", *place)
            jobs.append(Job(paths.masked_lm(*place), "masked_lm", corpus, (settings,), log))
        return jobs

    def jobs_of(self, studies: list[str]) -> list[Job]:
        jobs = []
        for arm in self.project.arms_of(studies):
            jobs += [self.run(arm, seed) for seed in arm.seeds]
            jobs += [self.tapt(arm)] if arm.settings.tapt else []
        jobs += [job for study in studies for job in self._measurements(study)]
        return list(dict.fromkeys(jobs))

    def is_finished(self, job: Job) -> bool:
        if job not in self._finished:
            self._finished[job] = job.record.exists()
        return self._finished[job]

    def has_lost_weights(self, job: Job) -> bool:
        """Such a TAPT is repeated for the next run that starts from it."""
        is_kept = job.kind == "tapt" and self.is_finished(job)
        return is_kept and not self.paths.tapt_model(job.corpus, job.settings[0].name).exists()

    def price(self, job: Job, settings: Settings) -> Price:
        key = job.corpus, settings, job.kind in ("tapt", "masked_lm")
        if key not in self._prices:
            self._prices[key] = self.prices.of(*key)
        return self._prices[key]

    def hours(self, job: Job) -> float:
        """To make it from the start."""
        if not job.uses_gpu:
            return 0
        if job.trains:
            return self.price(job, job.settings[0]).device_seconds / 3600
        # A measurement reads some documents once. It is priced as training on them twice.
        size, timed = self.prices.size(job.corpus), self.project.config.hardware.timed_documents
        share = min(2 * (timed if job.kind == "speed" else size.dev) / size.train, 1)
        return (
            share * sum(self.price(job, s).device_seconds / s.epochs for s in job.settings) / 3600
        )

    def spent(self, job: Job) -> float:
        if not (job.uses_gpu and self.is_finished(job)):
            return 0
        return device_seconds(read_run(job.record)) / 3600 if job.trains else self.hours(job)
