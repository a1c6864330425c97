"""Run Snakemake on longdoc's workflow, from any folder. All arguments go to Snakemake."""

import argparse
import sys

from longdoc.base.processes import supervised
from longdoc.jobs.workflow import snakemake_command, start_workflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "arguments", nargs="*", help="targets and options, such as: all --profile slurm"
    )


def run(options: argparse.Namespace) -> None:
    with supervised():
        status = start_workflow(snakemake_command(options.arguments)).wait()
        sys.exit(status if status >= 0 else 128 - status)  # as a shell gives it
