"""Show how a file of documents is read: its task, labels, lengths, duplicates and skipped rows."""

import argparse
import json
import sys

from longdoc.base.text import printable
from longdoc.commands.arguments import file_options
from longdoc.readers.collection import read_collection
from longdoc.readers.inspection import cautions, inspect_collection, summary
from longdoc.readers.options import FileOptions


def run(options: argparse.Namespace) -> None:

    report = inspect_collection(read_collection(FileOptions(**file_options(options))))
    if not options.json:
        print(summary(report))
        return
    print(json.dumps(report, indent=1, ensure_ascii=False))
    for line in cautions(report):
        print(printable(line), file=sys.stderr)
