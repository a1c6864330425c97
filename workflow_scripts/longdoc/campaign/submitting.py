"""Gets each job into SLURM's queue exactly once, however long the scheduler refuses it."""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from longdoc.campaign import slurm
from longdoc.campaign.slurm import Refusal, explain, never_clears
from longdoc.errors import LongdocError

_FIRST_PAUSE = 1.0
# Seconds for which a refusal is retried while the user has no job whose end could lift it. A
# submit limit may be one that the account's other users have filled.
_PATIENCE = {"submit_limit": 15 * 60, "unknown": 0}
_QUOTED = re.compile(r"The error message was '(.*?)'\.\n +sbatch call:", re.DOTALL)


def _parse_refusal(error: str) -> tuple[str, Refusal]:
    """Return SLURM's own message, taken out of the plugin's, and the refusal that it means."""
    quoted = _QUOTED.search(error)
    lines = (quoted[1] if quoted else error).strip().splitlines()
    message = "; ".join(line.removeprefix("sbatch: error: ").strip() for line in lines)
    refusal = explain(message)
    if not quoted and refusal.kind == "unknown":  # the plugin's own objection
        refusal = replace(refusal, kind="permanent")
    return message, refusal


class Submitter:
    """Submits a campaign's jobs, which share a name and are told apart by their comments."""

    def __init__(self, name: str, longest_pause: float, warn: Callable[[str], None]) -> None:
        self._name, self._longest_pause, self._warn = name, longest_pause, warn
        self.stopping = threading.Event()
        self.known: set[str] = set()  # ids of the jobs submitted, adopted or cancelled
        self._submitting: set[str] = set()
        self._warned: set[str] = set()
        self._idle_since: float | None = None
        self._pending_for: dict[str, str] = {}
        self._lock = threading.Lock()

    def submit(
        self, comment: str, sbatch: Callable[[], str | None], adopt: Callable[[str], None]
    ) -> None:
        """Call `sbatch` until it returns no error. Raises LongdocError if waiting cannot help.

        `adopt` gets the id of a job that SLURM took although sbatch failed.
        """
        self._submitting.add(comment)
        try:
            self._retry(comment, sbatch, adopt)
            self._idle_since = None
        finally:
            self._submitting.discard(comment)

    def _retry(
        self, comment: str, sbatch: Callable[[], str | None], adopt: Callable[[str], None]
    ) -> None:
        pause, refusal = min(_FIRST_PAUSE, self._longest_pause), None
        while not self.stopping.wait(pause if refusal else 0):
            if refusal:
                pause = min(2 * pause, self._longest_pause)
            if refusal and refusal.kind != "submit_limit":
                listed = slurm.campaign_jobs(self._name)
                if listed is None and refusal.kind == "unavailable":
                    continue
                for job in listed or []:
                    if job.comment == comment and job.id not in self.known:
                        return adopt(job.id)
            asked_at = time.monotonic()
            if (error := sbatch()) is None:
                return
            message, refusal = _parse_refusal(error)
            if self._should_give_up(refusal, asked_at):
                raise LongdocError(f'SLURM refused the job: "{message}". {refusal.fix}')
            with self._lock:
                if message not in self._warned:
                    self._warned.add(message)
                    self._warn(f'Waiting to submit more jobs, since SLURM says: "{message}".')

    def _should_give_up(self, refusal: Refusal, asked_at: float) -> bool:
        if refusal.kind not in _PATIENCE:
            return refusal.kind == "permanent"
        has_jobs = slurm.user_has_jobs()
        with self._lock:
            if has_jobs:
                self._idle_since = None
                return False
            if self._idle_since is None:  # the last job may have ended after the refusal
                self._idle_since = time.monotonic()
            return asked_at - self._idle_since >= _PATIENCE[refusal.kind]

    def cancel_stray_jobs(self) -> dict[str, str]:
        """Cancel duplicates, and jobs that can never start. Returns why, by id, for the latter."""
        earlier, self._pending_for, unstartable = self._pending_for, {}, {}
        for job in slurm.campaign_jobs(self._name) or []:
            if job.state not in ("PENDING", "RUNNING") or job.comment in self._submitting:
                continue
            if job.id not in self.known:  # a timed-out request that SLURM took up late
                if slurm.cancel(job.id):
                    self.known.add(job.id)
            elif _cannot_start(job):
                # Seen twice, since SLURM revises its reasons.
                self._pending_for[job.id] = job.reason
                if earlier.get(job.id) == job.reason and slurm.cancel(job.id):
                    unstartable[job.id] = (
                        f'SLURM would never start the job: "{job.reason}". '
                        f"{explain(job.reason).fix}"
                    )
        return unstartable


def _cannot_start(job: slurm.Listed) -> bool:
    if job.reason == "InvalidAccount" and job.account == "(null)":
        return False  # without accounting, SLURM says so of jobs that merely wait
    # With several partitions, the reason is that of only one.
    return job.state == "PENDING" and "," not in job.partitions and never_clears(job.reason)
