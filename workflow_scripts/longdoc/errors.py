"""Errors that the user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class LongdocError(Exception):
    """Shown as one message, with no traceback. Names the place, the cause and the fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The closing sentence of an 'unknown name' message."""
    known = sorted(choices)
    if nearest := get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}." if known else "None is defined."


class OutOfTimeError(LongdocError):
    """The job stopped itself before its time limit, and a later job can resume it."""


def first_line(error: BaseException) -> str:
    """Just the cause: libraries often follow it with long advice meant for their own users."""
    return str(error).strip().partition("\n")[0]


def described(error: Exception) -> str:
    if isinstance(error, LongdocError | OSError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"


def last_lines(output: str, count: int = 4) -> str:
    return " ".join([line.strip() for line in output.splitlines() if line.strip()][-count:])
