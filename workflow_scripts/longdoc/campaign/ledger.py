"""The costly jobs behind some studies, and the GPU hours that each has cost or will cost."""

from collections.abc import Iterable, Iterator

from longdoc.jobs.table import (
    CorpusJob,
    DeviceJob,
    MeasureMaskedLM,
    MeasureSpeed,
    RunJob,
    Tapt,
    training_job,
)
from longdoc.study.grid import Arm
from longdoc.study.needs import Needs
from longdoc.study.prices import Prices
from longdoc.study.project import Project
from longdoc.study.runs import device_seconds, read_run
from longdoc.study.targets import TABLES_AND_FIGURES


def trains(job: CorpusJob) -> bool:
    """Return whether the job is a run or a TAPT, and not a measurement."""
    return isinstance(job, RunJob | Tapt)


class Ledger:
    """The jobs' state and GPU hours. Each record is checked once: make another to see new runs."""

    def __init__(self, project: Project) -> None:
        self.project, self.needs, self.prices = project, Needs(project), Prices(project)
        self._hours: dict[object, float] = {}
        self._finished: dict[CorpusJob, bool] = {}

    def run(self, arm: Arm, seed: int) -> CorpusJob:
        return training_job(self.needs, arm, seed)

    def tapt(self, arm: Arm) -> CorpusJob:
        return Tapt(self.needs, arm.corpus, arm.settings.pretraining().name)

    def to_run(self, arms: Iterable[Arm], seed: int) -> set[CorpusJob]:
        """Return the runs of one seed, and the TAPT that the unfinished ones start from."""
        jobs = set()
        for arm in arms:
            jobs.add(run := self.run(arm, seed))
            if arm.settings.tapt and not self.is_finished(run):
                jobs.add(self.tapt(arm))
        return jobs

    def _measurements(self, study: str) -> Iterator[CorpusJob]:
        project = self.project
        fed = project.fed_by([study])
        wanted = {need for name in fed for need in TABLES_AND_FIGURES[name].needs}
        place, timed = project.timing(study)
        if "speed" in wanted and timed:
            yield MeasureSpeed(self.needs, *place)
        for corpus in project.corpora_of([study]) if "masked_lm" in wanted else []:
            yield MeasureMaskedLM(self.needs, corpus, project.subtoken_tokenizer)

    def jobs_of(self, studies: list[str]) -> list[CorpusJob]:
        jobs = []
        for arm in self.project.arms_of(studies):
            jobs += [self.run(arm, seed) for seed in arm.seeds]
            jobs += [self.tapt(arm)] if arm.settings.tapt else []
        jobs += [job for study in studies for job in self._measurements(study)]
        return list(dict.fromkeys(jobs))

    def is_finished(self, job: CorpusJob) -> bool:
        if job not in self._finished:
            self._finished[job] = job.record.exists()
        return self._finished[job]

    def has_lost_weights(self, job: CorpusJob) -> bool:
        """Return whether this is a TAPT that must be repeated for the next run from it."""
        return self.is_finished(job) and not all(file.exists() for file in job.outputs())

    def hours(self, job: CorpusJob) -> float:
        """Return the GPU hours to make the job from the start."""
        if not isinstance(job, DeviceJob):
            return 0
        if job not in self._hours:
            self._hours[job] = job.device_seconds(self.prices) / 3600
        return self._hours[job]

    def spent(self, job: CorpusJob) -> float:
        if not (isinstance(job, DeviceJob) and self.is_finished(job)):
            return 0
        return device_seconds(read_run(job.record)) / 3600 if trains(job) else self.hours(job)
