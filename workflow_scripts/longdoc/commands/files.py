"""The flags that say how to read a user's file."""

import argparse
from typing import Any

_KEYS = (
    *("text", "label", "group", "separator", "dev", "test"),
    *("header", "sheet", "encoding", "delimiter", "whole"),
)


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
    """The keys of a corpus in the config."""
    given = {key: getattr(options, key, None) for key in _KEYS}
    return {"path": options.file} | {
        key: value for key, value in given.items() if value is not None
    }
