"""Turns the table of jobs into the directives of Snakemake's rules."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from longdoc.base.files import explained
from longdoc.base.gpus import usable_gpus
from longdoc.campaign import requests
from longdoc.campaign.budget import Budget
from longdoc.campaign.controller import obey_supervisor, take_control
from longdoc.campaign.environments import environment_files, prefer_conda_forge, with_setup
from longdoc.campaign.patches.slurm_plugin import keep_slurm_conf
from longdoc.campaign.patches.snakemake_state import Invocation
from longdoc.errors import LongdocError
from longdoc.jobs.launch import job_command
from longdoc.jobs.reruns import Reruns
from longdoc.jobs.table import (
    CorpusJob,
    DeviceJob,
    FineTune,
    Job,
    MeasureSpeed,
    Page,
    Prepare,
    PrepareWithUnseen,
    Recommend,
    ReportItem,
    RunCanary,
    Summary,
    papers_item,
    report_items,
)
from longdoc.study.costs import Price, relative_cost
from longdoc.study.exported import check_model_folder, record_earlier_export
from longdoc.study.needs import Needs
from longdoc.study.prices import Prices
from longdoc.study.project import load_over_defaults
from longdoc.study.run_lock import forget_finished
from longdoc.study.targets import PAPERS


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Stop with the message alone: Snakemake would add a traceback to any exception."""
    try:
        yield
    except (LongdocError, OSError) as error:
        message = explained(error) if isinstance(error, OSError) else error
        print(f"error: {message}", file=sys.stderr, flush=True)
        os._exit(1)


class Campaign:
    """One invocation of the workflow. `checkpoints` and `ancient` are Snakemake's."""

    def __init__(self, workflow: Any, checkpoints: Any, ancient: Callable[..., Any]) -> None:
        self.invocation = invocation = Invocation(workflow)
        self.project = project = load_over_defaults(
            invocation.config_files, invocation.config_flags
        )
        self.budget = self._apply_budget()
        self.snapshot, self.needs = project.snapshot(), Needs(project)
        self._announced: set[str] = set()
        self._prices: tuple[float, Prices] | None = None

        def wait_for_corpus(corpus: str) -> None:
            kinds = (Prepare, PrepareWithUnseen)
            kind = next(each for each in kinds if each.splits == project.catalog[corpus].splits)
            getattr(checkpoints, kind.rule).get(corpus=corpus)

        self.reruns = Reruns(
            invocation.is_controller, invocation.submits_to_slurm, wait_for_corpus, ancient
        )
        if invocation.is_on_node:
            keep_slurm_conf()
        elif invocation.uses_conda:
            prefer_conda_forge()

    def _apply_budget(self) -> Budget | None:
        """Limit the project to what its budget buys. A node's Snakemake is told what to make."""
        if self.project.config.budget is None or not self.invocation.is_controller:
            return None
        budget = Budget(self.project)
        budget.apply()
        if shortfall := budget.shortfall():
            if not self.project.planned:
                raise LongdocError(shortfall)
            print(f"warning: {shortfall}", file=sys.stderr)
        print(budget.in_brief(), file=sys.stderr)
        return budget

    def start(self) -> None:
        """Take control of the results folder, before any job starts."""
        paths = self.project.paths
        obey_supervisor(self.invocation.has_cluster_jobs)
        with exit_on_error():
            self._lock = take_control(paths, self.invocation.submits_to_slurm())
            if self.budget:
                self.budget.keep()
            if self.project.config.recommend:
                check_model_folder(paths)
                record_earlier_export(paths)

    def finish(self) -> None:
        forget_finished(self.project.paths)

    def announce_left_out(self, name: str) -> None:
        """Say, once for each missing source, which runs a table or figure goes without."""
        for message in self.needs.left_out(self.project.studies_behind(name)):
            if message not in self._announced and self.invocation.is_controller:
                self._announced.add(message)
                print(message, file=sys.stderr)

    def report_files(self) -> list[Path]:
        page = Page(self.needs)
        return [
            file for job in (page, Summary(self.needs), *page.parts()) for file in job.outputs()
        ]

    def corpus_files(self, _wildcards: Any) -> list[Path]:
        self.announce_left_out("lengths")
        return self.needs.to_show("lengths")

    def targets(self) -> dict[str, list[Path]]:
        """Return the files of each paper, study, and table or figure of the papers."""
        project, needs = self.project, self.needs
        names = (*PAPERS, *project.arms)
        jobs = {name: report_items(needs, project.studies_named([name])) for name in names}
        jobs |= {name: [papers_item(needs, name)] for name in project.fed_by(project.arms)}
        # No rule has the model as its output, so its path is a target by name.
        paths = os.path.relpath(project.paths.model), str(project.paths.model.absolute())
        for path in paths if project.config.recommend else ():
            for spelling in (path, f"{path}/", os.path.join(".", path)):
                jobs.setdefault(spelling, [Recommend(needs)])
        return {name: [f for job in each for f in job.outputs()] for name, each in jobs.items()}

    def price(self, job: DeviceJob) -> Price | None:
        """Price a run for its request. Jobs that are ready together share one look at the disk."""
        if self.invocation.submits_to_slurm():
            if not self._prices or time.monotonic() - self._prices[0] > 60:
                self._prices = time.monotonic(), Prices(self.project)
            # A damaged record is for the job that reads it to report.
            with suppress(LongdocError, OSError):
                return self._prices[1].of(
                    job.wildcards["corpus"], job.settings[0], job.is_masked_lm
                )
        return None


class Directives:
    """What the rule for one kind of job declares. Snakemake calls the methods with wildcards."""

    def __init__(self, campaign: Campaign, kind: type[Job]) -> None:
        self.campaign, self.kind, self.invocation = campaign, kind, campaign.invocation
        self.config = campaign.project.config
        self.pattern = kind(campaign.needs, *(f"{{{name}}}" for name in kind.wildcard_names()))
        self.constraints = kind.patterns(campaign.needs)
        self.environment = str(environment_files(campaign.project)[kind.environment or "report"])

    def _job(self, wildcards: Any) -> Job:
        return self.kind(self.campaign.needs, **dict(wildcards.items()))

    def outputs(self, directory: Callable[..., Any], report: Callable[..., Any]) -> list[Any]:
        """Return the outputs, with the folders and the parts of `snakemake --report` marked."""
        files = self.pattern.outputs()
        if not issubclass(self.kind, ReportItem):
            return [directory(file) if file.name == "model" else file for file in files]
        marks = {"caption": "caption.rst", "category": f"{self.kind.rule.title()}s"}
        return [
            report(f, **marks, labels={"name": "{name}", "format": f.suffix[1:]}) for f in files
        ]

    def inputs(self, wildcards: Any) -> list[Path]:
        job = self._job(wildcards)
        if isinstance(job, ReportItem):
            self.campaign.announce_left_out(job.name)
        with exit_on_error():
            return self.campaign.reruns.triggers(job)

    def command(self, wildcards: Any) -> list[str]:
        job, cluster, on_node = (
            self._job(wildcards),
            self.config.cluster,
            self.invocation.is_on_node,
        )
        # Without conda, jobs use Snakemake's own Python, whether or not its venv is activated.
        is_locked = self.invocation.uses_conda and not job.needs_own_python
        command = job_command(
            job,
            self.campaign.snapshot,
            "python" if is_locked else sys.executable,
            max(cluster.gpus, 1) if on_node else self.config.hardware.processes,
            require_gpu=bool(on_node and cluster.gpus and cluster.require_gpu),
        )
        return with_setup(cluster.setup if on_node else None, command)

    def caption(self, wildcards: Any) -> str:
        """Return the caption with its punctuation escaped, since it is read as reStructuredText."""
        job = self._job(wildcards)
        text = job.caption if isinstance(job, ReportItem) else ""
        return re.sub(r"[^\w ]|_", r"\\\g<0>", " ".join(text.split()))

    def priority(self, wildcards: Any) -> int:
        """Rank canaries first and runs last. Runs go by seed, or in a comparison cheapest first."""
        job = self._job(wildcards)
        if isinstance(job, FineTune):
            return -1 - (relative_cost(job.settings[0]) if self.config.recommend else int(job.seed))
        return 100 * isinstance(job, RunCanary)

    def threads(self, wildcards: Any) -> int:
        """Give every core to a local job that times itself, or that must have the GPU alone."""
        cores = issubclass(self.kind, DeviceJob) and self.invocation.local_cores
        if cores and (self.kind is MeasureSpeed or usable_gpus(not self.invocation.uses_conda)):
            return cores
        return self.config.hardware.threads if self.kind.takes_threads else 1

    def resources(self) -> dict[str, Any]:
        """Return the rule's resources. Snakemake asks for the time again after the job's canary."""
        kind, cluster = self.kind, self.config.cluster
        if kind.on_login_node:
            return {}
        gpus = 0
        if issubclass(kind, DeviceJob):
            gpus = min(cluster.gpus, 1) if kind.is_one_pass else cluster.gpus
        return {"runtime": self._minutes, "mem_mb": self._megabytes} | requests.placement(
            cluster, gpus
        )

    def _minutes(self, wildcards: Any, attempt: int) -> int:
        job, cluster = self._job(wildcards), self.config.cluster
        if not isinstance(job, CorpusJob):
            return requests.canary_minutes(cluster, attempt)
        if not isinstance(job, DeviceJob):
            return requests.minutes(cluster, job.corpus, None, attempt)
        runs, tapt = list(job.settings), job.is_masked_lm
        if job.is_one_pass:
            return requests.one_pass_minutes(cluster, job.corpus, runs, attempt, tapt)
        return requests.minutes(
            cluster, job.corpus, runs[0], attempt, tapt, self.campaign.price(job)
        )

    def _megabytes(self, wildcards: Any, attempt: int) -> int:
        job = self._job(wildcards)
        corpus, runs = job.wildcards.get("corpus"), job.settings or [None]
        return max(requests.megabytes(self.config.cluster, corpus, run, attempt) for run in runs)
