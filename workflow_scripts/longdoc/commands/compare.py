"""Compare the methods on your own documents, and keep the model to use."""

import argparse
import time
from pathlib import Path

from longdoc.base.processes import stopping_on_signals
from longdoc.commands.arguments import add_file_arguments, file_options, names_from, positive
from longdoc.errors import LongdocError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for the report and the model"
    )
    parser.add_argument(
        "--minutes",
        type=float,
        metavar="N",
        help="the time to take; default: 10 on a CPU, unless --methods or --seeds is given",
    )
    parser.add_argument(
        "--methods", metavar="A,B", help="such as ngram,longformer; default: the best that fit"
    )
    parser.add_argument(
        "--max-length", type=positive, metavar="N", help="tokens that the transformers read"
    )
    parser.add_argument(
        "--backbone", metavar="NAME", help="a Hub model or a folder; default: by the device"
    )
    parser.add_argument(
        "--seeds", type=positive, metavar="N", help="default: up to 3 on a GPU, and 2 on a CPU"
    )
    parser.add_argument(
        "--tapt", action="store_true", help="first adapt the backbone to the documents"
    )
    parser.add_argument("--profile", metavar="NAME", help="a Snakemake profile, such as slurm")
    parser.add_argument(
        "--configfile", type=Path, metavar="FILE", help="extra config, such as `cluster`"
    )
    parser.add_argument(
        "--no-examples", action="store_true", help="keep the documents' text out of the report"
    )
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and stop")


def _methods(text: str | None) -> list[str] | None:
    from longdoc.methods.registry import method_names

    if not text:
        return None
    if not (methods := names_from("--methods", text, method_names())):
        raise LongdocError(f"--methods is empty. Choose from: {', '.join(method_names())}.")
    return methods


def run(options: argparse.Namespace) -> None:
    started = time.monotonic()
    with stopping_on_signals():
        from longdoc.comparison.request import Request
        from longdoc.comparison.run import run_comparison

        passed_on = ("minutes", "backbone", "max_length", "seeds", "tapt", "profile", "configfile")
        request = Request(
            file_options(options),
            options.out.expanduser(),
            methods=_methods(options.methods),
            examples=not options.no_examples,
            dry_run=options.dry_run,
            **{name: getattr(options, name) for name in passed_on},
        )
        run_comparison(request, started)
