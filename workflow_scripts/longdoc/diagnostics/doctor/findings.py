"""The result of one check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from longdoc.errors import described


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "skipped", "failed"]
    detail: str
    fix: str = ""


def ok(name: str, detail: str) -> Check:
    return Check(name, "ok", detail)


def skipped(name: str, reason: str, fix: str = "") -> Check:
    return Check(name, "skipped", reason, fix)


def failed(name: str, cause: object, fix: str) -> Check:
    return Check(name, "failed", str(cause), fix)


def guarded(name: str, fix: str, findings: Iterable[Check]) -> Iterator[Check]:
    """Yield the findings. An exception becomes a failed check, so that later checks still run."""
    try:
        yield from findings
    except Exception as error:
        yield failed(name, described(error), fix)
