"""Check that a campaign can run: its files, its models and, with a profile, the cluster."""

import argparse
import json
import sys
from dataclasses import asdict

from longdoc.base.install import require
from longdoc.commands.arguments import add_config_arguments, positive, project_from
from longdoc.errors import LongdocError
from longdoc.jobs.workflow import profile_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--profile", help="`slurm`: also build the environments, and check the cluster from a node"
    )
    parser.add_argument(
        "--wait",
        type=positive,
        default=300,
        metavar="SECONDS",
        help="how long the probe job may queue (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    require("`longdoc doctor`", "snakemake")
    from longdoc.diagnostics.doctor.examination import examine

    profile = profile_folder(options.profile) if options.profile else None
    findings = []
    # Each is shown as it comes, since building the environments takes minutes.
    screen = sys.stderr if options.json else sys.stdout
    for check in examine(lambda: project_from(options), profile, options.wait):
        findings.append(check)
        fix = f"\n{'':8}fix: {check.fix}" if check.fix else ""
        print(f"{check.status:8}{check.name}: {check.detail}{fix}", file=screen, flush=True)
    if options.json:
        print(json.dumps({"checks": list(map(asdict, findings))}, indent=1), flush=True)
    if names := [finding.name for finding in findings if finding.status == "failed"]:
        raise LongdocError(f"{len(names)} of {len(findings)} checks failed: {'; '.join(names)}.")
