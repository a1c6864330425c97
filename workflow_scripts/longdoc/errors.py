"""Errors that the user can act on, and helpers that word their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class LongdocError(Exception):
    """An error shown as one message, with no traceback, that names the place, cause and fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the closing sentence of an 'unknown name' message."""
    known = sorted(choices)
    if nearest := get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}." if known else "None is defined."


class OutOfTimeError(LongdocError):
    """The job stopped itself before its time limit, and a later job can resume it."""


def first_line(error: BaseException) -> str:
    """Return the error's first line. Libraries often add long advice meant for their own users."""
    return str(error).strip().partition("\n")[0]


def described(error: Exception) -> str:
    if isinstance(error, LongdocError | OSError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"


def last_lines(output: str, count: int = 4) -> str:
    return " ".join([line.strip() for line in output.splitlines() if line.strip()][-count:])
