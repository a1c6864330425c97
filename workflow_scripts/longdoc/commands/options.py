"""Kinds of argument that several commands take."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from longdoc.errors import LongdocError, suggest

if TYPE_CHECKING:
    from longdoc.study.project import Project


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


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", nargs="+", type=Path, default=[], metavar="FILE")
    parser.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE")


def project_from(options: argparse.Namespace) -> "Project":
    """The default config, under `--configfile` and `--config`."""
    import yaml

    from longdoc.study.loading import load_over_defaults

    try:
        flags = {k: yaml.safe_load(v) for k, v in (pair.split("=", 1) for pair in options.config)}
    except (ValueError, yaml.YAMLError) as error:
        raise LongdocError("--config takes KEY=VALUE pairs, such as seeds=[1,2].") from error
    return load_over_defaults(options.configfile, flags)
