"""Score a saved model on labelled documents, such as next month's."""

import argparse
import sys
from pathlib import Path

from longdoc.base.host import prepare_for_torch
from longdoc.base.text import printable
from longdoc.commands.arguments import add_file_arguments, file_options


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
    from longdoc.base.wording import counted
    from longdoc.model.evaluation import Evaluation
    from longdoc.model.predictor import Predictor, model_folder
    from longdoc.model.reading import read_labelled
    from longdoc.readers.options import FileOptions
    from longdoc.report.evaluation_page import PAGE, as_json, check_out, write_evaluation
    from longdoc.stats.review import decision_lines

    prepare_for_torch()
    if out := options.out and options.out.expanduser():
        check_out(out, Path(options.file).expanduser())
    model = Predictor(model_folder(options.model))
    evaluation = Evaluation(model, read_labelled(FileOptions(**file_options(options)), model))
    if out:
        write_evaluation(out, evaluation, quotes=not options.no_examples)
    for warning in evaluation.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    if options.json:
        print(as_json(evaluation), end="")
        return
    predictions = evaluation.predictions
    print(f"{model.method} on {counted(len(predictions.ids), 'document')}")
    print("\n".join(decision_lines(predictions, evaluation.take_over)))
    print(f"Calibration error: {predictions.calibration_error:.3f}")
    print(f"Report: {out / PAGE}" if out else "For each label's figures, add --out DIR or --json.")
