"""A comparison under way: it does the best step that fits, and then decides again."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from longdoc.base.files import remove
from longdoc.base.host import granted_cores
from longdoc.comparison.console import duration, epochs_of, logged_to, say, showing_progress
from longdoc.comparison.estimates import Estimates
from longdoc.comparison.out_folder import write_config
from longdoc.comparison.speed import Cost, Speed
from longdoc.comparison.steps import Schedule, Step, Steps, fitting, left_out_for_time
from longdoc.comparison.study import ComparisonStudy, Run, finished_seeds
from longdoc.comparison.time_limit import time_limit
from longdoc.errors import LongdocError, OutOfTimeError, first_line
from longdoc.jobs import workflow
from longdoc.jobs.recommend import write_examples, write_recommendation
from longdoc.report.builders import write_study_files
from longdoc.report.comparison_page import write_comparison_page
from longdoc.selection.recommendation import choose
from longdoc.study.project import Project
from longdoc.study.run_lock import forget_finished
from longdoc.study.targets import STUDY

log = logging.getLogger(__name__)
# Steps are planned to end on time. One that overruns is stopped so that all ends by this.
_OVERRUN = 1.2
_LONG_STEP_SECONDS = 30  # before such a step, the model and the page are brought up to date


class Comparison:
    def __init__(self, study: ComparisonStudy, speed: Speed, started: float) -> None:
        self.study, self.speed, self.started = study, speed, started
        self.request, self.paths = study.request, study.paths
        self.estimates = Estimates(study.corpus, self.paths, granted_cores(), self.request.on_gpu)
        minutes = self.request.minutes_allowed
        self.allowed = 60 * minutes if minutes else math.inf
        self.schedule = Schedule(minutes, "GPU" if self.request.on_gpu else "CPU")
        self.reading_seconds = self.elapsed
        self.winner: Run | None = None
        self.failures: dict[str, str] = {}
        self._asked_for: set[str] = set()  # the failed steps that were runs the user named
        self._tried: set[str] = set()
        self._stopped: set[str] = set()
        self._is_published = self._has_published = self._gpu_is_measured = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    # Deciding.

    def _finished_runs(self) -> int:
        project = self.study.project()
        return sum(file.exists() for arm in project.arms[STUDY] for file in project.metrics_of(arm))

    def _examples_cost(self) -> Cost:
        runs = [self.winner[0].settings, *self.winner[0].settings.members] if self.winner else []
        return self.estimates.examples(self.request.examples and any(s.kind.neural for s in runs))

    def report_seconds(self) -> float:
        runs = self._finished_runs() + 1
        costs = self.estimates.page(runs), self.estimates.files(runs), self._examples_cost()
        return sum(map(self.speed.seconds, costs))

    def _unfinished_steps(self) -> list[Step]:
        return Steps(self.study, self.estimates, self.speed, self.winner).in_order()

    def plan(self) -> list[Step]:
        steps = [step for step in self._unfinished_steps() if step.name not in self._tried]
        return fitting(steps, self.allowed - self.elapsed - self.report_seconds(), self.speed)

    def left_out(self, planned: Sequence[Step] = ()) -> list[dict[str, Any]]:
        """What is neither finished nor planned, with the reason."""
        names, lost = {step.name for step in planned}, set(self.failures)
        rows, waiting = [], []
        for step in self._unfinished_steps():
            minutes = round(self.speed.seconds(step.cost) / 60, 2)
            if step.name in self.failures:
                why = f"It failed: {self.failures[step.name]}"
                rows.append({"step": step.name, "minutes": minutes, "why": why})
            elif lost & set(step.needs):
                lost.add(step.name)
            elif step.name not in names and not step.unless and self.allowed < math.inf:
                waiting.append(step)
        # Before any work, the advice is for this same command. After it, for the next one.
        is_ahead = not self._tried
        overhead = self.reading_seconds + self.report_seconds()
        overhead += is_ahead * sum(self.speed.seconds(step.cost) for step in planned)
        allowed = self.schedule.minutes if is_ahead else None
        for step, row in zip(
            waiting, left_out_for_time(waiting, self.speed, overhead, allowed), strict=True
        ):
            if not names.issuperset(step.needs):
                continue  # the step that it waits for is listed
            if row["step"] in self._stopped:
                row["why"] = row["why"].replace("did not fit", "was stopped when time ran out")
            rows.append(row)
        return rows

    # Doing.

    def _in_process(
        self,
        work: Callable[[Project], None],
        log_name: Sequence[str],
        estimate: float,
        starting: Sequence[Run] = (),
        seconds: float = math.inf,
    ) -> None:
        project = self.study.project(starting)
        with logged_to(self.paths.log(*log_name)) as status, showing_progress(estimate, status):
            try:
                with time_limit(seconds):
                    work(project)
            except (LongdocError, OSError) as error:
                log.info("error: %s", error)
                raise
            except Exception as error:
                log.info("%s", traceback.format_exc())
                raise LongdocError(
                    f"longdoc failed in a way that it did not expect ({type(error).__name__}: "
                    f"{first_line(error)}). See {self.paths.log(*log_name)}."
                ) from error

    def by_workflow(self, targets: Sequence[Path], estimate: float, seconds: float) -> None:
        with showing_progress(estimate, partial(epochs_of, self.paths, targets)):
            relative = [target.relative_to(self.paths.root) for target in targets]
            workflow.make(self.request, relative, seconds)

    def _is_for_workflow(self, step: Step) -> bool:
        return step.work is None or bool(self.request.profile and step.target)

    def _attempt(self, steps: list[Step], estimate: float) -> None:
        first, starting = steps[0], [step.run for step in steps if step.run]
        write_config(self.paths.root, self.study.workflow_config(starting))
        kept = self.report_seconds() + sum(map(self.speed.seconds, first.followed_by))
        seconds = _OVERRUN * self.allowed - self.elapsed - kept
        if first.is_required:  # only a transformer is stopped, since it has checkpoints
            seconds = math.inf if first.work else _OVERRUN * self.allowed - self.elapsed
        try:
            if first.work and not self._is_for_workflow(first):
                self._in_process(first.work, first.log, estimate, starting, seconds)
            else:
                self.by_workflow([s.target for s in steps if s.target], estimate, seconds)
        finally:
            forget_finished(self.paths)

    def _do(self, steps: list[Step]) -> None:
        """One step, or several that the workflow can run side by side."""
        estimates = [self.speed.seconds(step.cost) for step in steps]
        for step, estimate in zip(steps, estimates, strict=True):
            self.announce(f"{step.name}, about {duration(estimate)}")
        began = time.monotonic()
        self._tried |= {step.name for step in steps}
        unfinished = [step for step in steps if not (step.target and step.target.exists())]
        try:
            self._attempt(steps, sum(estimates))
            unfinished = []
        except LongdocError as error:
            unfinished = [s for s in unfinished if not (s.target and s.target.exists())] or steps
            self._note_failure(unfinished, error)
        seconds = time.monotonic() - began
        for step, estimate in zip(steps, estimates, strict=True):
            share = seconds * estimate / sum(estimates)
            if step not in unfinished:
                self.schedule.done.append({"step": step.name, "seconds": round(share, 1)})
                self._is_published = False
            if step not in unfinished or (step.name in self._stopped and share > estimate):
                self.speed.learn(step.cost, share)

    def _note_failure(self, steps: list[Step], error: LongdocError) -> None:
        names = [step.name for step in steps]
        if isinstance(error, OutOfTimeError):
            self._stopped.update(names)
            kept = "" if steps[0].work else " Any checkpoint is kept."
            self.announce(f"stopped, since the time is up.{kept}")
            return
        if self.request.is_automatic and not finished_seeds(self.paths):
            raise error
        self.announce(f"failed: {error}")
        self.failures |= dict.fromkeys(names, str(error))
        if not self.request.is_automatic:
            self._asked_for |= {step.name for step in steps if step.run}

    def announce(self, text: str) -> None:
        minutes, seconds = divmod(round(self.elapsed), 60)
        say(f"{minutes:3}:{seconds:02}  {text}")

    def _choose(self) -> None:
        if self._finished_runs():
            arm, seed, _ = choose(self.study.project())
            self.winner = arm, seed

    def _next_steps(self) -> list[Step]:
        planned = self.plan()
        has_transformers = any(step.cost.flops for step in self._unfinished_steps())
        is_local_gpu = self.request.on_gpu and not self.request.profile and self.allowed < math.inf
        is_due = not planned or planned[0].cost.flops
        if is_local_gpu and has_transformers and is_due and not self._gpu_is_measured:
            self._gpu_is_measured = True
            if self.allowed - self.elapsed > 60:
                self.speed.measure_gpu()
                planned = self.plan()
        if planned and self.allowed == math.inf and planned[0].work is None and planned[0].run:
            return [step for step in planned if step.run and step.work is None]
        return planned[:1]

    def run(self) -> None:
        remove(self.paths.examples)  # they may be of another model, or no longer wanted
        while True:
            steps = self._next_steps()
            # The winner matters only to its refit, and to the seeds that compete with that.
            if not steps or (steps[0].run and steps[0].run[1] > 1):
                self._choose()
                steps = self._next_steps()
            if not steps:
                break
            is_long = self.speed.seconds(steps[0].cost) > _LONG_STEP_SECONDS or not steps[0].work
            if not self._is_published and (is_long or not self._has_published):
                self._publish_so_far()
            self._do(steps)
        self._finish()

    # Reporting.

    def _write_page(self, project: Project) -> None:
        self.schedule.left_out = self.left_out([] if self.schedule.is_finished else self.plan())
        self.schedule.write(self.paths.schedule)
        write_comparison_page(project)

    def _publish_so_far(self) -> None:
        if not (self.schedule.done and self.request.reports) or not (runs := self._finished_runs()):
            return
        began, cost = time.monotonic(), self.estimates.page(runs)
        is_first = not self.paths.model.exists()

        def publish(project: Project) -> None:
            write_recommendation(project)
            self._write_page(project)

        self._in_process(publish, ["recommend"], self.speed.seconds(cost))
        self.speed.learn(cost, time.monotonic() - began)
        if is_first:
            out = self.request.out
            self.announce(f"A first model is in {out / 'model'}, with {out / 'report.html'}")
        self._is_published = self._has_published = True

    def _report(self, project: Project) -> None:
        write_recommendation(project)
        if not self.request.reports:
            return
        write_study_files(project)
        cost = self.speed.seconds(self._examples_cost())
        try:
            with time_limit(max(_OVERRUN * self.allowed - self.elapsed - 1, min(2 * cost, 3))):
                write_examples(project)
        except OutOfTimeError:
            self.announce("The report has no explained examples, since the time is up.")
        self.schedule.is_finished = True
        self._write_page(project)

    def _finish(self) -> None:
        write_config(self.paths.root, self.study.workflow_config())
        if self._finished_runs():
            self.announce(f"the model and the report, about {duration(self.report_seconds())}")
            self._in_process(self._report, ["report"], self.report_seconds())
        elif self._stopped:
            raise LongdocError(
                "the time was up before any run had finished. Run the same command to go on from "
                "the checkpoint, give more --minutes, or add ngram to --methods."
            )
        if self._asked_for or not self._finished_runs():
            causes = " ".join(dict.fromkeys(self.failures.values()))
            raise LongdocError(
                f"the comparison did not finish: {causes} See {self.request.out / 'logs'}. "
                "Finished runs are kept."
            )
