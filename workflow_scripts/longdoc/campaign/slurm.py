"""Asks SLURM about jobs, explains its refusals, and gets each job into its queue exactly once."""

import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from longdoc.base.processes import command_output
from longdoc.errors import LongdocError

_SECONDS_TO_END = 600
_QUEUED = ("PENDING", "RUNNING", "REQUEUE_HOLD")
Kind = Literal["permanent", "submit_limit", "unavailable", "unknown"]
# The first match counts, since sbatch follows the limit's name with a sentence that fits many.
_REFUSALS: tuple[tuple[str, Kind, str], ...] = (
    (r"(Max|Grp)SubmitJob|job queue full", "submit_limit", "cluster.qos and cluster.account"),
    (
        r"Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted"
        r"|Connection (refused|reset|timed out)|Communication \w+ failure|in standby mode"
        r"|temporarily (unavailable|unable|disabled)|Unable to create job record"
        r"|Unexpected message received|Transport endpoint|System submissions disabled"
        r"|partition not available \(inactive or drain",
        "unavailable",
        "cluster",
    ),
    (r"time limit is invalid|TimeLimit|MaxWall|MinutesPerJob", "permanent", "cluster.max_minutes"),
    (r"--mem\b|memory (request|option)", "permanent", "cluster.request_memory"),
    (r"Memory specification", "permanent", "cluster.max_memory_mb and cluster.request_memory"),
    (r"(Max|Min)Mem", "permanent", "cluster.max_memory_mb"),
    (
        r"generic resource|(Max|Min)GRES|GRES option|TRES\) specification",
        "permanent",
        "cluster.gpus, cluster.gpu_type and cluster.gpu_flag",
    ),
    (r"More processors|CPU count|(Max|Min)Cpu", "permanent", "hardware.threads"),
    (
        r"Invalid ?account|AccountNotAllowed|Unable to test the validity|account .* invalid"
        r"|Grp\w+Minutes",
        "permanent",
        "cluster.account",
    ),
    (r"Invalid ?qos|QOSNotAllowed", "permanent", "cluster.qos"),
    (r"Invalid feature|BadConstraints", "permanent", "cluster.constraint"),
    (
        r"invalid partition|No partition specified|not permitted to use this partition"
        r"|Access/permission denied",
        "permanent",
        "cluster.cpu_partition and cluster.gpu_partition",
    ),
    (
        r"node configuration is not available|PartitionConfig|(Max|Min)\w+PerJob|QOSMin",
        "permanent",
        "cluster.gpus, cluster.gpu_type, cluster.constraint and cluster.max_memory_mb",
    ),
)
# Limits on a single job never clear. Those on a user or a group do, as other jobs end.
_NEVER_CLEARS = re.compile(
    r"Partition(TimeLimit|Config)|\w+Per(Job|Node)(Limit)?|QOSMin\w+|MaxMemPerLimit"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|BadConstraints"
)
# SLURM holds a job that a node failed to start, and only a person would release it.
_HELD_AFTER_FAILING = re.compile(r".*requeued.held|JobHoldMaxRequeue")
_FIRST_PAUSE = 1.0
# Seconds for which a refusal is retried while the user has no job whose end could lift it. A
# submit limit may be one that the account's other users have filled.
_PATIENCE = {"submit_limit": 15 * 60, "unknown": 0}
_QUOTED = re.compile(r"The error message was '(.*?)'\.\n +sbatch call:", re.DOTALL)


class Stuck(NamedTuple):
    message: str
    is_final: bool  # whether another try would end the same


class Listed(NamedTuple):
    id: str
    state: str
    reason: str
    account: str
    partitions: str
    comment: str


def see_every_job() -> None:
    """Keep hidden partitions and the user's default filters from hiding any job."""
    for name in [name for name in os.environ if name.startswith(("SQUEUE_", "SCANCEL_"))]:
        del os.environ[name]
    os.environ["SQUEUE_ALL"] = "1"


def _named(name: str) -> tuple[str, ...]:
    return "--name", name, "--user", str(os.getuid())


def campaign_jobs(name: str) -> list[Listed] | None:
    """List this user's jobs of that name, lately ended ones too. None if SLURM does not answer."""
    columns = "--format=%i|%T|%r|%a|%P|%k"
    listed = command_output("squeue", "--noheader", "--all", "--states=all", columns, *_named(name))
    if listed is None:
        return None
    rows = (line.split("|", 5) for line in listed.splitlines())
    return [Listed(*row) for row in rows if len(row) == len(Listed._fields)]


def user_has_jobs() -> bool:
    return bool(
        command_output("squeue", "--noheader", "--all", "--format=%i", "--user", str(os.getuid()))
    )


def cancel(job: str) -> bool:
    return command_output("scancel", job) is not None


def cancel_named(name: str) -> None:
    command_output("scancel", *_named(name))


def cancel_campaign(name: str) -> None:
    """Cancel this user's jobs of that name, and wait until they have ended."""
    give_up = time.monotonic() + _SECONDS_TO_END
    while (listed := command_output("squeue", "--noheader", "--format=%i", *_named(name))) != "":
        if listed is None or time.monotonic() > give_up:
            raise LongdocError(
                f"could not make sure that the last campaign's jobs have ended. Check with "
                f"`squeue --name {name}`, and start again."
            )
        cancel_named(name)
        time.sleep(2)


@dataclass(frozen=True)
class Refusal:
    """Why SLURM refuses a job. `submit_limit` clears as jobs end, `unavailable` once it is back."""

    kind: Kind
    key: str = "cluster"  # the config key or keys to check

    @property
    def fix(self) -> str:
        return f"Check {self.key} in the config."


def explain(words: str) -> Refusal:
    """Classify what sbatch wrote to stderr, or the reason for which a job is pending."""
    for pattern, kind, key in _REFUSALS:
        if re.search(pattern, words, re.IGNORECASE):
            return Refusal(kind, key)
    return Refusal("unknown")


def never_clears(reason: str) -> bool:
    """Return whether a job that is pending for this reason will stay so for ever."""
    return _NEVER_CLEARS.fullmatch(reason) is not None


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
                listed = campaign_jobs(self._name)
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
            self.warn_once(f'Waiting to submit more jobs, since SLURM says: "{message}".')

    def warn_once(self, message: str) -> None:
        with self._lock:
            if message not in self._warned:
                self._warned.add(message)
                self._warn(message)

    def _should_give_up(self, refusal: Refusal, asked_at: float) -> bool:
        if refusal.kind not in _PATIENCE:
            return refusal.kind == "permanent"
        has_jobs = user_has_jobs()
        with self._lock:
            if has_jobs:
                self._idle_since = None
                return False
            if self._idle_since is None:  # the last job may have ended after the refusal
                self._idle_since = time.monotonic()
            return asked_at - self._idle_since >= _PATIENCE[refusal.kind]

    def cancel_stray_jobs(self) -> dict[str, Stuck]:
        """Cancel duplicates, and jobs that will never start. Return why, by id, for those."""
        earlier, self._pending_for, unstartable = self._pending_for, {}, {}
        for job in campaign_jobs(self._name) or []:
            if job.state not in _QUEUED or job.comment in self._submitting:
                continue
            if job.id not in self.known:  # a timed-out request that SLURM took up late
                if cancel(job.id):
                    self.known.add(job.id)
            elif job.reason in ("JobHeldAdmin", "JobHeldUser"):
                self.warn_once(
                    f"SLURM job {job.id} is held ({job.reason}), and the campaign waits for it. "
                    f"Release it with `scontrol release {job.id}`, or ask your site to."
                )
            elif stuck := _why_stuck(job):
                # Seen twice, since SLURM revises its reasons.
                self._pending_for[job.id] = job.reason
                if earlier.get(job.id) == job.reason and cancel(job.id):
                    unstartable[job.id] = stuck
        return unstartable


def _why_stuck(job: Listed) -> Stuck | None:
    if _HELD_AFTER_FAILING.fullmatch(job.reason):
        return Stuck(
            f'A node failed to start the job, and SLURM held it: "{job.reason}". If that goes on, '
            "tell your site, or choose other nodes with cluster.constraint.",
            is_final=False,
        )
    if job.reason == "InvalidAccount" and job.account == "(null)":
        return None  # without accounting, SLURM says so of jobs that merely wait
    # With several partitions, the reason is that of only one.
    if job.state == "PENDING" and "," not in job.partitions and never_clears(job.reason):
        return Stuck(
            f'SLURM would never start the job: "{job.reason}". {explain(job.reason).fix}', True
        )
    return None
