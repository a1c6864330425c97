"""Kinds of argument that several commands take."""

import argparse
from collections.abc import Iterable

from longdoc.errors import LongdocError, suggest


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def names_from(flag: str, text: str | None, known: Iterable[str]) -> list[str]:
    """The names in a comma-separated list, or all that are known if it was not given."""
    known = list(known)
    names = known if text is None else [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if name not in known:
            raise LongdocError(f"{flag}: unknown name '{name}'. {suggest(name, known)}")
    return list(dict.fromkeys(names))
