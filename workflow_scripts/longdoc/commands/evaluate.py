"""Score a saved model on labelled documents, such as next month's."""

import argparse
import sys
from pathlib import Path

from longdoc.commands.files import add_file_arguments, file_options
from longdoc.host import prepare_for_torch
from longdoc.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder, such as DIR/model")
    add_file_arguments(parser, splits=False)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="for a report, the JSON and the likely mistakes"
    )
    parser.add_argument(
        "--no-examples", action="store_true", help="keep the documents' text out of those files"
    )


def run(options: argparse.Namespace) -> None:
    from longdoc.report.comparison.take_over import decision_lines
    from longdoc.report.comparison.wording import counted
    from longdoc.serving.evaluation import Evaluation
    from longdoc.serving.evaluation_files import PAGE, as_json, check_out, write_evaluation
    from longdoc.serving.model import load
    from longdoc.serving.reading import read_labelled
    from longdoc.study.schema import FileOptions

    prepare_for_torch()
    if out := options.out and options.out.expanduser():
        check_out(out, Path(options.file).expanduser())
    model = load(options.model)
    evaluation = Evaluation(model, read_labelled(FileOptions(**file_options(options)), model))
    if out:
        write_evaluation(out, evaluation, quotes=not options.no_examples)
    for warning in evaluation.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    if options.json:
        print(as_json(evaluation), end="")
        return
    found = evaluation.predictions
    print(f"{model.method} on {counted(len(found.ids), 'document')}")
    print("\n".join(decision_lines(found, evaluation.take_over)))
    print(f"Calibration error: {found.calibration_error:.3f}")
    print(f"Report: {out / PAGE}" if out else "For each label's figures, add --out DIR or --json.")
