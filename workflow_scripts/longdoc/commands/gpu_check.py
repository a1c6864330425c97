"""Prove that this machine's GPU trains every method, on random weights and with no network."""

import argparse
from collections import Counter

from longdoc.base.files import write_record
from longdoc.base.host import prepare_for_torch
from longdoc.base.install import NEURAL, require
from longdoc.errors import LongdocError


def run(options: argparse.Namespace) -> None:
    require("`longdoc gpu-check`", *NEURAL)
    if options.output.is_dir():
        raise LongdocError(f"--output {options.output} is a folder. Name a file.")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    prepare_for_torch()
    from longdoc.base.formats import GPU_CHECK_FORMAT
    from longdoc.diagnostics.gpu_check import run_checks

    report = run_checks()
    write_record(options.output, GPU_CHECK_FORMAT, report)
    counts = Counter(check["status"] for check in report["checks"])
    outcome = ", ".join(f"{count} {status}" for status, count in counts.items())
    if counts["failed"]:
        raise LongdocError(f"{outcome}. Attach {options.output} to a bug report.")
    print(f"{report['device']}: {outcome}. Wrote {options.output}.")
