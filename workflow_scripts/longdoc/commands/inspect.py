"""Show how a file of documents is read: its task, labels, lengths, duplicates and skipped rows."""

import argparse
import json
import sys
from typing import Any

from longdoc.commands.files import add_file_arguments, file_options
from longdoc.text import printable

_LABELS_SHOWN = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _cautions(found: dict[str, Any]) -> list[str]:
    return [
        *(f"skipped: {row['place']}: {row['reason']}" for row in found["skipped"]),
        *(f"warning: {warning}" for warning in found["warnings"]),
    ]


def as_text(found: dict[str, Any]) -> str:
    labels = list(found["labels"].items())
    lengths = "median {median:,}, mean {mean:,.0f}, 90th percentile {p90:,}, longest {max:,}"
    guessed = ", ".join(f"{name} = {value}" for name, value in found["guessed"].items())
    lines = [
        f"{found['documents']:,} documents, {found['task']}, {len(labels):,} labels",
        f"Text: {', '.join(found['text_columns'])}. Labels: {', '.join(found['label_columns'])}.",
        *([f"Guessed: {guessed}."] if guessed else []),
        *(f"  {count:7,}  {label}" for label, count in labels[:_LABELS_SHOWN]),
        *([f"  and {len(labels) - _LABELS_SHOWN:,} more"] if len(labels) > _LABELS_SHOWN else []),
        f"Tokens, estimated: {lengths.format(**found['estimated_tokens'])}",
        f"A limit of 512 tokens cuts {found['share_of_documents_over_512_tokens']:.0%} of the "
        f"documents, and loses {found['share_of_text_lost_at_512_tokens']:.0%} of the text.",
        f"Duplicates: {found['duplicates']:,}. Skipped rows: {len(found['skipped']):,}.",
        *_cautions(found),
    ]
    return "\n".join(map(printable, lines))


def run(options: argparse.Namespace) -> None:
    from longdoc.corpora.user.collection import read_collection
    from longdoc.corpora.user.inspection import inspect_collection
    from longdoc.study.schema import FileOptions

    found = inspect_collection(read_collection(FileOptions(**file_options(options))))
    if not options.json:
        print(as_text(found))
        return
    print(json.dumps(found, indent=1, ensure_ascii=False))
    for line in _cautions(found):
        print(printable(line), file=sys.stderr)
