"""Turns the table of jobs into Snakemake's rules, and takes control of the results folder."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from longdoc.base.files import explained, write_text
from longdoc.base.gpus import usable_gpus
from longdoc.base.locks import lock_file, try_lock
from longdoc.base.processes import end_with_supervisor
from longdoc.campaign import requests
from longdoc.campaign.budget import Budget, Spending, unmeasured_canaries
from longdoc.campaign.environments import environment_files, prefer_conda_forge, with_setup
from longdoc.campaign.patches.slurm_plugin import keep_slurm_conf, watch_jobs
from longdoc.campaign.patches.snakemake_state import Invocation
from longdoc.campaign.slurm import cancel_campaign, see_every_job
from longdoc.errors import LongdocError
from longdoc.jobs import table
from longdoc.jobs.launch import gpu_slots, job_command, on_free_gpus
from longdoc.jobs.reruns import Reruns
from longdoc.study.catalog import CORPORA
from longdoc.study.costs import Price, Prices, Size, published_size, relative_cost
from longdoc.study.exported import check_model_folder, record_earlier_export
from longdoc.study.needs import Needs
from longdoc.study.paths import Paths
from longdoc.study.project import load_over_defaults
from longdoc.study.run_lock import forget_finished
from longdoc.study.targets import PAPERS

_STARTED_AGAIN = "LONGDOC_STARTED_AGAIN"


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


def take_control(
    paths: Paths, on_slurm: bool, admit: Callable[[Any], None] = lambda job: None
) -> ExitStack:
    """Lock the results folder, clear up after the last campaign, and return the lock to hold."""
    held = ExitStack()  # unlike Snakemake's own lock, this needs no unlocking after a crash
    if not try_lock(held.enter_context(lock_file(paths.controller_lock))):
        raise LongdocError(
            f"another workflow is running in {paths.root}. Wait for it, or stop it first."
        )
    last_campaign = paths.state / "slurm-job-name"
    if on_slurm:
        see_every_job()
        if last_campaign.exists():
            # Nothing watches those jobs now. Their runs go on from their checkpoints.
            cancel_campaign(last_campaign.read_text())
        # A requeued job would overwrite the output of its earlier tries.
        os.environ.setdefault("SBATCH_OPEN_MODE", "append")
        watch_jobs(
            partial(_newest_checkpoint, paths),
            cache(lambda name: write_text(last_campaign, name)),
            admit,
        )
    forget_finished(paths)
    return held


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
        self.spending = self.budget and Spending(self.budget)
        self.snapshot, self.needs = project.snapshot(), Needs(project)
        self._waits_for_canaries = False
        self._announced: set[str] = set()
        self._prices: tuple[float, Prices] | None = None

        def wait_for_corpus(corpus: str) -> None:
            kinds = (table.Prepare, table.PrepareWithUnseen)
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

    @cached_property
    def _measuring(self) -> list[Path]:
        """The canaries that must measure before the budget is planned for good."""
        invocation, budget = self.invocation, self.budget
        if not budget or os.environ.get(_STARTED_AGAIN) or not invocation.can_start_again:
            return []
        if not (invocation.submits_to_slurm() or usable_gpus(not invocation.uses_conda)):
            return []
        return unmeasured_canaries(budget.chosen(budget.hours).union(*budget.order.steps[:1]))

    def canary_files(self, _wildcards: Any) -> list[Path]:
        budget = self.budget or Budget(self.project)
        return unmeasured_canaries(budget.chosen(budget.hours))

    def goal(self, files: list[Path]) -> Callable[[Any], list[Path]]:
        """Return a target's input function: its files or, first, the budget's canaries."""

        def inputs(_wildcards: Any) -> list[Path]:
            self._waits_for_canaries = bool(self._measuring)
            return self._measuring or files

        return inputs

    def _admit(self, job: Any) -> None:
        if self.spending:
            self.spending.admit(map(Path, job.output))

    def start(self) -> None:
        """Take control of the results folder, before any job starts."""
        paths = self.project.paths
        obey_supervisor(self.invocation.has_cluster_jobs)
        with exit_on_error():
            self._lock = take_control(paths, self.invocation.submits_to_slurm(), self._admit)
            if self._waits_for_canaries:
                print(
                    "budget: it is planned again once the canaries have measured.", file=sys.stderr
                )
            elif self.budget:
                self.budget.keep()
            if self.project.config.recommend:
                check_model_folder(paths)
                record_earlier_export(paths)

    def finish(self) -> None:
        """Clear up. If prices have changed the budget's plan, start again with the new one."""
        forget_finished(self.project.paths)
        if self._waits_for_canaries or (self.spending and self.spending.needs_new_plan()):
            self._lock.close()
            os.environ[_STARTED_AGAIN] = "1"
            self.invocation.start_again()

    def announce_left_out(self, name: str) -> None:
        """Say, once for each missing source, which runs a table or figure goes without."""
        for message in self.needs.left_out(self.project.studies_behind(name)):
            if message not in self._announced and self.invocation.is_controller:
                self._announced.add(message)
                print(message, file=sys.stderr)

    def report_files(self) -> list[Path]:
        page = table.Page(self.needs)
        return [
            file
            for job in (page, table.Summary(self.needs), *page.parts())
            for file in job.outputs()
        ]

    def corpus_files(self, _wildcards: Any) -> list[Path]:
        self.announce_left_out("lengths")
        return self.needs.to_show("lengths")

    def targets(self) -> dict[str, list[Path]]:
        """Return the files of each paper, study, and table or figure of the papers."""
        project, needs = self.project, self.needs
        names = (*PAPERS, *project.arms)
        jobs = {name: table.report_items(needs, project.studies_named([name])) for name in names}
        jobs |= {name: [table.papers_item(needs, name)] for name in project.fed_by(project.arms)}
        # No rule has the model as its output, so its path is a target by name.
        paths = os.path.relpath(project.paths.model), str(project.paths.model.absolute())
        for path in paths if project.config.recommend else ():
            for spelling in (path, f"{path}/", os.path.join(".", path)):
                jobs.setdefault(spelling, [table.Recommend(needs)])
        return {name: [f for job in each for f in job.outputs()] for name, each in jobs.items()}

    def _recent_prices(self) -> Prices:
        """Return prices that the jobs which are ready together can share."""
        if not self._prices or time.monotonic() - self._prices[0] > 60:
            self._prices = time.monotonic(), Prices(self.project)
        return self._prices[1]

    def size(self, corpus: str) -> Size:
        """Return the size to ask SLURM for. A fault in the corpus is for its own job to report."""
        if corpus not in CORPORA and self.invocation.submits_to_slurm():
            with suppress(LongdocError, OSError):
                return self._recent_prices().size(corpus)
        return published_size(corpus)

    def price(self, job: table.DeviceJob) -> Price | None:
        """Return a run's price under SLURM. A damaged record is for its reader to report."""
        if self.invocation.submits_to_slurm():
            with suppress(LongdocError, OSError):
                corpus = job.wildcards["corpus"]
                return self._recent_prices().of(corpus, job.settings[0], job.is_masked_lm)
        return None


class Directives:
    """What the rule for one kind of job declares. Snakemake calls the methods with wildcards."""

    def __init__(self, campaign: Campaign, kind: type[table.Job]) -> None:
        self.campaign, self.kind, self.invocation = campaign, kind, campaign.invocation
        self.config = campaign.project.config
        self.pattern = kind(campaign.needs, *(f"{{{name}}}" for name in kind.wildcard_names()))
        self.constraints = kind.patterns(campaign.needs)
        self.environment = str(environment_files(campaign.project)[kind.environment or "report"])

    def _job(self, wildcards: Any) -> table.Job:
        return self.kind(self.campaign.needs, **dict(wildcards.items()))

    def outputs(self, directory: Callable[..., Any], report: Callable[..., Any]) -> list[Any]:
        """Return the outputs, with the folders and the parts of `snakemake --report` marked."""
        files = self.pattern.outputs()
        if not issubclass(self.kind, table.ReportItem):
            return [directory(file) if file.name == "model" else file for file in files]
        marks = {"caption": "caption.rst", "category": f"{self.kind.rule.title()}s"}
        return [
            report(f, **marks, labels={"name": "{name}", "format": f.suffix[1:]}) for f in files
        ]

    def inputs(self, wildcards: Any) -> list[Path]:
        job = self._job(wildcards)
        if isinstance(job, table.ReportItem):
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
        if isinstance(job, table.DeviceJob) and len(slots := self._gpu_slots()) > 1:
            command = on_free_gpus(command, slots, job.paths.state)
        return with_setup(cluster.setup if on_node else None, command)

    def caption(self, wildcards: Any) -> str:
        """Return the caption with its punctuation escaped, since it is read as reStructuredText."""
        job = self._job(wildcards)
        text = job.caption if isinstance(job, table.ReportItem) else ""
        return re.sub(r"[^\w ]|_", r"\\\g<0>", " ".join(text.split()))

    def priority(self, wildcards: Any) -> int:
        """Rank canaries first and runs last. Runs go by seed, or in a comparison cheapest first."""
        job = self._job(wildcards)
        if isinstance(job, table.FineTune):
            return -1 - (relative_cost(job.settings[0]) if self.config.recommend else int(job.seed))
        return 100 * isinstance(job, table.RunCanary)

    def _gpu_slots(self) -> list[str]:
        gpus = usable_gpus(not self.invocation.uses_conda) if self.invocation.local_cores else []
        return gpu_slots(gpus, self.config.hardware.processes)

    def threads(self, wildcards: Any) -> int:
        """Share the cores among this machine's GPUs. A job that times itself takes them all."""
        cores = issubclass(self.kind, table.DeviceJob) and self.invocation.local_cores
        if cores and self.kind is table.MeasureSpeed:
            return cores
        if cores and (slots := self._gpu_slots()):
            return max(cores // len(slots), 1)
        return self.config.hardware.threads if self.kind.takes_threads else 1

    def resources(self) -> dict[str, Any]:
        """Return the rule's resources. Snakemake asks for the time again after the job's canary."""
        kind, cluster = self.kind, self.config.cluster
        if kind.on_login_node:
            return {}
        placed: dict[str, Any] = requests.placement(
            cluster, cluster.gpus * issubclass(kind, table.DeviceJob)
        )
        for key in placed.keys() & {"gpu", "gres"}:
            placed[key] = self._gpus(key)
        return {"runtime": self._minutes, "mem_mb": self._megabytes} | placed

    def _gpus(self, key: str) -> Callable[[Any], int | str]:
        def request(wildcards: Any) -> int | str:
            job, cluster = self._job(wildcards), self.config.cluster
            assert isinstance(job, table.DeviceJob)
            return requests.placement(cluster, job.devices(cluster.gpus))[key]

        return request

    def _minutes(self, wildcards: Any, attempt: int) -> int:
        job, cluster = self._job(wildcards), self.config.cluster
        if not isinstance(job, table.CorpusJob):
            return requests.canary_minutes(cluster, attempt)
        size = self.campaign.size(job.corpus)
        if not isinstance(job, table.DeviceJob):
            return requests.minutes(cluster, size, None, attempt)
        runs, tapt = list(job.settings), job.is_masked_lm
        if job.is_one_pass:
            return requests.one_pass_minutes(cluster, size, runs, attempt, tapt)
        return requests.minutes(cluster, size, runs[0], attempt, tapt, self.campaign.price(job))

    def _megabytes(self, wildcards: Any, attempt: int) -> int:
        job = self._job(wildcards)
        corpus, runs = job.wildcards.get("corpus"), job.settings or [None]
        size = self.campaign.size(corpus) if corpus else None
        return max(requests.megabytes(self.config.cluster, size, run, attempt) for run in runs)
