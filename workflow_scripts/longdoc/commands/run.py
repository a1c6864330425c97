"""Run Snakemake on longdoc's workflow, from any folder. All arguments go to Snakemake."""

import argparse
import os
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "arguments", nargs="*", help="targets and options, such as: all --profile slurm"
    )


def snakemake_command(arguments: list[str]) -> list[str]:
    from longdoc.study.project import workflow_root

    root = workflow_root()
    arguments = [
        part for a in arguments for part in (a.split("=") if a == "--profile=slurm" else [a])
    ]
    for index in range(1, len(arguments)):
        # Snakemake looks for a profile in the current folder. A copy there wins.
        if (
            arguments[index - 1 : index + 1] == ["--profile", "slurm"]
            and not Path("slurm").is_dir()
        ):
            arguments[index] = str(root / "slurm")
    places = [
        f"--snakefile={root / 'Snakefile'}",
        f"--workflow-profile={root / 'profiles/default'}",
    ]
    return [sys.executable, "-m", "snakemake", *places, *arguments]


def run(options: argparse.Namespace) -> None:
    os.execv(sys.executable, snakemake_command(options.arguments))
