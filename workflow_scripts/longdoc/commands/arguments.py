"""The arguments that several commands take."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longdoc.errors import LongdocError, suggest

if TYPE_CHECKING:
    from longdoc.study.project import Project

_FILE_FLAGS = (
    *("text", "label", "group", "separator", "dev", "test"),
    *("header", "sheet", "encoding", "delimiter", "whole"),
)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def names_from(flag: str, text: str | None, known: Iterable[str]) -> list[str]:
    """Return the names in a comma-separated list, or all known names if it was not given."""
    known = list(known)
    names = known if text is None else [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if name not in known:
            raise LongdocError(f"{flag}: unknown name '{name}'. {suggest(name, known)}")
    return list(dict.fromkeys(names))


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configfile",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="laid over config.yaml",
    )
    parser.add_argument(
        "--config", nargs="+", default=[], metavar="KEY=VALUE", help="laid over those files"
    )


def project_from(options: argparse.Namespace) -> "Project":
    """Load the project from the default config, overridden by `--configfile` and `--config`."""
    import yaml

    from longdoc.study.project import load_over_defaults

    try:
        flags = {k: yaml.safe_load(v) for k, v in (pair.split("=", 1) for pair in options.config)}
    except (ValueError, yaml.YAMLError) as error:
        raise LongdocError("--config takes KEY=VALUE pairs, such as seeds=[1,2].") from error
    return load_over_defaults(options.configfile, flags)


def add_file_arguments(
    parser: argparse.ArgumentParser, labelled: bool = True, splits: bool = True
) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx, a folder, or hf:OWNER/NAME",
    )
    flags = parser.add_argument_group(
        "reading the file", "Each is needed only if the file is ambiguous."
    )
    flags.add_argument(
        "--text",
        action="append",
        metavar="COLUMN",
        help="a name or a number; repeat to join several",
    )
    if labelled:
        flags.add_argument(
            "--label", action="append", metavar="COLUMN", help="repeat for columns of 0 and 1"
        )
        flags.add_argument("--separator", metavar="TEXT", help="between a cell's labels, or 'none'")
        flags.add_argument(
            "--group", metavar="COLUMN", help="rows that share its value belong together"
        )
        for split in ("dev", "test") if splits else ():
            flags.add_argument(f"--{split}", metavar="FILE", help=f"a given {split} split")
    else:
        flags.add_argument(
            "--whole",
            action="store_true",
            default=None,
            help="read a text file as one document, not one to a line",
        )
    flags.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns",
    )
    flags.add_argument("--sheet", metavar="NAME", help="of a workbook")
    flags.add_argument("--encoding", metavar="NAME", help="such as cp1251")
    flags.add_argument(
        "--delimiter", metavar="CHARACTER", help="between the cells of a row, such as ';' or tab"
    )


def file_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the flags for reading the file, as the keys of a corpus in the config."""
    given = {key: getattr(options, key, None) for key in _FILE_FLAGS}
    return {"path": options.file} | {
        key: value for key, value in given.items() if value is not None
    }
