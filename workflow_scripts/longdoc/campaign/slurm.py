"""Asks SLURM about jobs, and explains why it refuses one or keeps it pending."""

import os
import re
import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from longdoc.base.deadline import command_output
from longdoc.errors import LongdocError

_SECONDS_TO_END = 600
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
    (r"Memory specification|(Max|Min)Mem", "permanent", "cluster.max_memory_mb"),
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


class Listed(NamedTuple):
    id: str
    state: str
    reason: str
    account: str
    partitions: str
    comment: str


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
