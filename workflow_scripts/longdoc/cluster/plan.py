"""What is done, what is left and what it will cost. Reads the disk, and starts nothing."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from longdoc.cluster.budget import Budget
from longdoc.cluster.claim import is_claimed, lock_file, try_lock
from longdoc.cluster.ledger import Job
from longdoc.cluster.outlook import claim_row, next_steps
from longdoc.cluster.progress import progress_of
from longdoc.scoring.score_files import BEST_KEPT
from longdoc.study import costs
from longdoc.study.canaries import Canary
from longdoc.study.needs import Needs
from longdoc.study.paths import Paths
from longdoc.study.project import Project

_BYTES_PER_SCORE = 6
_LOG_LINE = re.compile(r"^\d{4}-\d\d-\d\d \S+ (\w+) (.*)", re.MULTILINE)
_BASES: dict[costs.Basis, str] = {
    "runs": "the median speed of finished runs of the same method and backbone",
    "canary": "their canary's speed",
    "backbone": "the median speed of finished runs of the same backbone",
    "assumed": costs.ASSUMED_BASIS,
}


def last_error(log: Path) -> str | None:
    """The message that a log ends with, if it ends with an error."""
    lines = _LOG_LINE.findall(log.read_text(errors="replace"))
    return lines[-1][1].removeprefix("error: ") if lines and lines[-1][0] == "ERROR" else None


def _has_controller(paths: Paths) -> bool:
    if not paths.controller_lock.exists():
        return False
    with lock_file(paths.controller_lock) as lock:
        return not try_lock(lock)


class Plan:
    """A budget is spread over `select`, whichever `studies` are shown."""

    def __init__(self, project: Project, studies: list[str]) -> None:
        self.project, self.studies, self.needs = project, studies, Needs(project)
        hours = project.config.budget
        self.budget = Budget(project, studies if hours is None else None)
        self.budget.is_under_way = hours is not None and _has_controller(project.paths)
        self.ledger = self.budget.ledger
        self.jobs = self.ledger.jobs_of(studies)
        chosen = self.budget.chosen(hours)
        left = [job for job in self.jobs if not self.ledger.is_finished(job)]
        self.absent = {job for job in left if not self.needs.obtainable(job.corpus)}
        bought = {job.record for job in chosen}
        self.due = [j for j in left if j not in self.absent and self._is_bought(j, bought)]
        self.priced = {
            job: self.ledger.price(job, job.settings[0])
            for job in self.due
            if job.trains and job.uses_gpu
        }

    def _is_bought(self, job: Job, bought: set[Path]) -> bool:
        """A run that needs no GPU is free, once the members that it combines are made."""
        if job.uses_gpu:
            return job.record in bought
        members = zip(job.settings[0].members, job.members, strict=True)
        return all(not s.kind.neural or file in bought or file.exists() for s, file in members)

    def _bytes(self, job: Job) -> float:
        keeps_model = job.kind == "tapt" or self.project.config.keep_weights
        scores = self.ledger.prices.size(job.corpus).train / 4 * BEST_KEPT * _BYTES_PER_SCORE
        return keeps_model * costs.BASE_MODEL_BYTES + scores

    def _row(self, name: str, jobs: list[Job]) -> dict[str, Any]:
        runs = {job for job in jobs if job.trains}
        left = {job for job in jobs if not self.ledger.is_finished(job)}
        due = left.intersection(self.due)
        return {
            "study": name,
            "done": len(runs - left),
            "to_do": len(runs & due),
            "left_out": len(runs & left - due),
            "gpu_hours": self.budget.price(due),
            "left_out_gpu_hours": self.budget.price(left - due),
            "disk_gb": sum(map(self._bytes, runs & due)) / 1e9,
        }

    def _missing_corpora(self) -> list[dict[str, Any]]:
        corpora = dict.fromkeys(job.corpus for job in self.jobs if job in self.absent)
        jobs = {name: [job for job in self.absent if job.corpus == name] for name in corpora}
        return [{"corpus": name, "gpu_hours": self.budget.price(jobs[name])} for name in corpora]

    def _claims(self) -> list[dict[str, Any]]:
        shown = (claim for claim in self.budget.claims if claim.study in self.studies)
        return [claim_row(self.budget, claim) for claim in shown]

    def _spending(self) -> dict[str, Any] | None:
        if (hours := (budget := self.budget).hours) is None:
            return None
        return {
            "gpu_hours": hours,
            "spent": budget.spent,
            "planned": budget.price(budget.chosen(hours)),
            "is_fixed": hours <= budget.fixed_hours,
            "shortfall": budget.shortfall(),
        }

    def _basis(self) -> str:
        sentences = ["Hours are for all epochs, and early stopping can only lower them."]
        for basis, words in _BASES.items():
            if prices := [price for price in self.priced.values() if price.basis == basis]:
                devices = ", ".join(sorted({name for price in prices for name in price.devices}))
                place = f", on {devices}" if devices else ""
                sentences.append(f"{len(prices)} run(s) are priced at {words}{place}.")
        return " ".join(sentences) + (
            " Disk is scores and TAPT models. A running base-size job also holds up to 7 GB of "
            "checkpoints. TAPT counts as a run, and the total counts a shared run once."
        )

    def _canaries(self) -> list[dict[str, Any]]:
        """Those that the runs to do wait for on SLURM."""
        paths, canary_of, rows = self.project.paths, self.ledger.prices.canaries.of, []
        waiting: Counter[Canary] = Counter()
        for job in self.priced:
            [settings] = job.settings
            waiting[canary_of(settings, job.kind == "tapt")] += 1
            tapt = settings.pretraining()
            if settings.tapt and not paths.tapt_model(job.corpus, tapt.name).exists():
                waiting[canary_of(tapt, True)] += 1
        for canary, runs in waiting.items():
            log, passed = paths.log("canary", canary.name), paths.canary(canary.name).exists()
            error = last_error(log) if log.exists() and not passed else None
            status = "passed" if passed else "failed" if error else "to_do"
            row = {"name": canary.name, "status": status, "runs": runs}
            rows.append(row | {"log": str(log), "error": error})
        return rows

    def total(self) -> dict[str, Any]:
        return self._row("total", self.jobs)

    def summary(self) -> dict[str, Any]:
        paths = self.project.paths
        runs = [job for job in self.jobs if job.trains]
        left = [job for job in runs if not self.ledger.is_finished(job)]
        running = [job for job in left if is_claimed(paths, job.record)]
        settled = {job.log for job in set(runs).difference(left).union(running)}
        folder = paths.root / "logs"
        settled |= set(folder.glob("canary/*.log"))
        errors = {log: last_error(log) for log in sorted(set(folder.rglob("*.log")) - settled)}
        # A job that was killed had no chance to write an error.
        stopped = [job.log for job in left if job.log in errors and not errors[job.log]]
        return {
            "studies": [self._row(name, self.ledger.jobs_of([name])) for name in self.studies],
            "total": self.total(),
            "budget": self._spending(),
            "claims": self._claims(),
            "next": next_steps(self.budget),
            "missing_corpora": self._missing_corpora(),
            "basis": self._basis(),
            "priced_by": dict(Counter(price.basis for price in self.priced.values())),
            "canaries": self._canaries(),
            "left_out": self.needs.left_out(self.studies),
            "running": [str(job.log) for job in running],
            "progress": {str(job.log): progress_of(paths, job.record) for job in running},
            "interrupted": list(map(str, stopped)),
            "failed": [{"log": str(log), "error": error} for log, error in errors.items() if error],
        }
