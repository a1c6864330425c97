"""Mends the ways in which snakemake-executor-plugin-slurm 2.8 can wait for a job for ever.

It takes "CANCELLED by 1000", a preemption that is never requeued and a job that SLURM has
forgotten to be still running, and it loses all its jobs when a round of queries fails.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any

# Rounds of polling for which a job may seem stuck before it is given up.
_PATIENCE = 3
_AWAITING_REQUEUE = ("PREEMPTED", "NODE_FAIL")


class StatusFilter:
    def __init__(self) -> None:
        self._stuck_for: Counter[str] = Counter()

    def __call__(self, reported: dict[str, str] | None, watched: list[str]) -> dict[str, str]:
        """A state for each watched job, in words that the plugin acts on."""
        if reported is None:
            return dict.fromkeys(watched, "PENDING")
        states = {}
        for job in watched:
            state = reported.get(job, "").partition(" ")[0]
            stuck = not state or state in _AWAITING_REQUEUE
            self._stuck_for[job] = self._stuck_for[job] + 1 if stuck else 0
            if self._stuck_for[job] > _PATIENCE:
                # The plugin counts UNKNOWN as done, and Snakemake then checks the outputs.
                state = "FAILED" if state else "UNKNOWN"
            elif stuck:
                state = "PENDING"
            states[job] = state
        return states


def watch_jobs(progress_of: Callable[[Any], object], on_submit: Callable[[str], None]) -> None:
    """`progress_of(job)` changes when a job has got further. `on_submit` gets the jobs' name."""
    import snakemake_executor_plugin_slurm as plugin

    executor, query = plugin.Executor, plugin.query_job_status
    check, submit, fail = executor.check_active_jobs, executor.run_job, executor.report_job_error
    statuses, at_submission = StatusFilter(), {}
    watched: list[str] = []

    async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str], float]:
        reported, seconds = await query(command, logger)
        return statuses(reported, watched), seconds or 0.0

    async def check_active_jobs(self: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        watched[:] = [info.external_jobid for info in active_jobs]
        async for info in check(self, active_jobs):
            yield info

    def run_job(self: Any, job: Any) -> None:
        on_submit(self.run_uuid)
        at_submission[job] = progress_of(job)
        submit(self, job)

    def report_job_error(self: Any, info: Any, *arguments: Any, **named: Any) -> None:
        if progress_of(info.job) != at_submission.get(info.job):
            info.job.attempt -= 1  # a try that got further is not one of its retries
        fail(self, info, *arguments, **named)

    plugin.query_job_status = query_job_status
    executor.check_active_jobs, executor.run_job = check_active_jobs, run_job
    executor.report_job_error = report_job_error
