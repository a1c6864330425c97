"""Measure speed and memory, beside the papers' recipe, stock transformers and the floor."""

import argparse
import json

from longdoc.base.host import prepare_for_torch
from longdoc.base.install import NEURAL, require
from longdoc.commands.arguments import names_from, positive
from longdoc.errors import LongdocError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--cases", metavar="A,B", help="default: all; docs/performance.md lists them"
    )
    parser.add_argument(
        "--baselines", metavar="A,B", help="of paper, stock and floor; default: all"
    )
    parser.add_argument("--repeats", type=positive, help="default: 5 on a GPU, 3 on a CPU")
    parser.add_argument("--layers", type=positive, default=12, help="of the backbone; default: 12")
    parser.add_argument("--width", type=positive, default=768, help="a multiple of 64")
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "fp16"],
        default="auto",
        help="default: auto, which is what training would choose",
    )


def run(options: argparse.Namespace) -> None:
    require("`longdoc bench`", *NEURAL)
    from longdoc.diagnostics.bench.cases import CASES, FLOOR, PAPER, STOCK

    cases = names_from("--cases", options.cases, CASES)
    baselines = names_from("--baselines", options.baselines, (PAPER, STOCK, FLOOR))
    if options.width % 64:
        raise LongdocError(f"--width is {options.width}, and must be a multiple of 64.")
    prepare_for_torch()  # as in training, and for every contender
    import torch

    from longdoc.diagnostics.bench.measure import as_text, run_benchmark

    repeats, precision = (
        options.repeats or (5 if torch.cuda.is_available() else 3),
        options.precision,
    )
    report = run_benchmark(cases, baselines, options.layers, options.width, repeats, precision)
    print(json.dumps(report, indent=1) if options.json else as_text(report))
