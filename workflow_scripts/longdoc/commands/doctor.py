"""Check that a campaign can run: its files, its models and, with a profile, the cluster."""

import argparse
import json
import sys
from dataclasses import asdict

from longdoc.base.install import require
from longdoc.commands.arguments import project_from
from longdoc.errors import LongdocError
from longdoc.jobs.launch import profile_folder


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
