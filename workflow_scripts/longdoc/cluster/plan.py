"""What is done, what is left and what it will cost. Reads the disk, and starts nothing."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longdoc.cluster.claim import is_claimed
from longdoc.scoring.gold import Gold
from longdoc.scoring.record import BEST_KEPT, device_seconds, read_run
from longdoc.study import estimates
from longdoc.study.grid import Arm
from longdoc.study.methods import METHODS
from longdoc.study.needs import Needs
from longdoc.study.project import Project
from longdoc.study.settings import Settings

_BYTES_PER_SCORE = 6
_LOG_LINE = re.compile(r"^\d{4}-\d\d-\d\d \S+ (\w+) (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    corpus: str
    settings: Settings
    record: Path
    log: Path
    is_tapt: bool = False


def _jobs(project: Project, arms: list[Arm]) -> list[Job]:
    paths, jobs = project.paths, []
    for arm in arms:
        corpus, name = arm.corpus, arm.settings.name
        for seed, record in zip(arm.seeds, project.metrics_of(arm), strict=True):
            jobs.append(
                Job(corpus, arm.settings, record, paths.log("train", corpus, name, f"seed{seed}"))
            )
        if arm.settings.tapt:
            tapt = arm.settings.pretraining()
            places = paths.tapt(corpus, tapt.name), paths.log("tapt", corpus, tapt.name)
            jobs.append(Job(corpus, tapt, *places, is_tapt=True))
    return list(dict.fromkeys(jobs))


def last_error(log: Path) -> str | None:
    """The message that a log ends with, if it ends with an error."""
    lines = _LOG_LINE.findall(log.read_text(errors="replace"))
    return lines[-1][1].removeprefix("error: ") if lines and lines[-1][0] == "ERROR" else None


class Plan:
    def __init__(self, project: Project, studies: list[str]) -> None:
        self.project, self.studies, self.needs = project, studies, Needs(project)
        self.jobs = _jobs(project, project.arms_of(studies))
        self.sizes = {corpus: self._size(corpus) for corpus in project.corpora_of(studies)}
        self.rates: dict[str, list[float]] = defaultdict(list)  # tokens a second, by backbone
        self.devices: set[str] = set()
        for job in self.jobs:
            if job.record.exists() and METHODS[job.settings.method].neural:
                record = read_run(job.record)
                tokens = self._tokens(job) * len(record["curve"]) / job.settings.epochs
                self.rates[job.settings.backbone].append(tokens / device_seconds(record))
                self.devices.add(record["cost"]["device"])

    def _size(self, corpus: str) -> tuple[int, float]:
        if not all(file.exists() for file in self.needs.facts(corpus)):
            return estimates.typical_size(corpus)
        lengths = Gold(self.project, corpus).lengths("train")
        return len(lengths), lengths.mean()

    def _tokens(self, job: Job) -> float:
        return estimates.training_tokens(job.settings, *self.sizes[job.corpus], job.is_tapt)

    def _hours(self, job: Job) -> float:
        rates = self.rates.get(job.settings.backbone) or [estimates.ASSUMED_TOKENS_PER_SECOND]
        return self._tokens(job) / statistics.median(rates) / 3600

    def _bytes(self, job: Job) -> float:
        keeps_model = job.is_tapt or self.project.config.keep_weights
        scores = self.sizes[job.corpus][0] / 4 * BEST_KEPT * _BYTES_PER_SCORE
        return keeps_model * estimates.BASE_MODEL_BYTES + scores

    def _row(self, name: str, jobs: list[Job]) -> dict[str, Any]:
        left = [job for job in jobs if not job.record.exists()]
        due = [job for job in left if self.needs.obtainable(job.corpus)]
        return {
            "study": name,
            "done": len(jobs) - len(left),
            "to_do": len(due),
            "left_out": len(left) - len(due),
            "gpu_hours": sum(map(self._hours, due)),
            "disk_gb": sum(map(self._bytes, due)) / 1e9,
        }

    def _basis(self) -> str:
        measured = sum(map(len, self.rates.values()))
        assumed = (
            f"{estimates.ASSUMED_TOKENS_PER_SECOND:,} tokens a second, the pace that Dai et al. "
            "report for base-size models on a Quadro RTX 6000"
        )
        pace = f"the median pace of {measured} finished run(s) on {', '.join(sorted(self.devices))}"
        return (
            "Hours are the tokens read over all epochs, which early stopping can only lower, at "
            + (f"{pace}; for a backbone with none, at {assumed}. " if measured else f"{assumed}. ")
            + "Disk is scores and TAPT models. A running base-size job also holds up to 7 GB of "
            "checkpoints. TAPT counts as a run, and the total counts a shared run once."
        )

    def summary(self) -> dict[str, Any]:
        project, paths = self.project, self.project.paths
        rows = [self._row(study, _jobs(project, project.arms[study])) for study in self.studies]
        left = [job for job in self.jobs if not job.record.exists()]
        running = [job for job in left if is_claimed(paths, job.record)]
        settled = {job.log for job in self.jobs if job not in left or job in running}
        logs = (log for log in sorted((paths.root / "logs").rglob("*.log")) if log not in settled)
        errors = {log: last_error(log) for log in logs}
        # A job that was killed had no chance to write an error.
        stopped = [job.log for job in left if job.log in errors and not errors[job.log]]
        return {
            "studies": rows,
            "total": self._row("total", self.jobs),
            "basis": self._basis(),
            "left_out": self.needs.left_out(self.studies),
            "running": [str(job.log) for job in running],
            "interrupted": list(map(str, stopped)),
            "failed": [{"log": str(log), "error": error} for log, error in errors.items() if error],
        }
