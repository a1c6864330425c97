"""`longdoc compare` beside a scikit-learn script, fastText tuned for as long, and Omikuji.

.venv/bin/pip install fasttext==0.9.3 omikuji==0.5.1
.venv/bin/python benchmarks/peers.py FOLDER... --output results/measured/peers.json

A folder has train, dev and test as .parquet, .csv or .jsonl, with columns `text` and `label`.
A cell of `label` is one label, or a list. All learn from train and dev.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import peer_models
from child_process import seconds_and_peak_bytes
from sklearn.metrics import f1_score

from longdoc.base.files import write_record
from longdoc.base.host import cpu_name, granted_cores
from longdoc.model import assessment
from longdoc.stats import review
from longdoc.stats.calibration import calibration_error, reliability
from longdoc.stats.intervals import f1_difference, ratio_interval
from longdoc.stats.metrics import measure

PEERS, PRECISIONS = ("script", "fasttext", "omikuji"), (0.8, 0.9)


def take_over(gold: np.ndarray, found: Any, thresholds: list[review.Threshold]) -> dict[str, Any]:
    rows = {}
    for promised in PRECISIONS:
        threshold = review.threshold_for(thresholds, promised)
        alone = review.decided_alone(found["scores"], found["predicted"], threshold)
        said = found["predicted"][alone]
        rows[str(promised)] = {"share": alone.mean()}
        if alone.any():
            precision = ratio_interval(
                (said & gold[alone]).sum(1), said.sum(1), np.flatnonzero(alone)
            )
            rows[str(promised)]["precision"] = asdict(precision)
    return rows


def quality(splits: peer_models.Splits, found: Any) -> dict[str, Any]:
    gold, predicted = splits.gold["test"], found["predicted"]
    present = np.flatnonzero((gold | predicted).any(0))
    bins = reliability(
        gold, found["scores"], "multilabel" if splits.is_multilabel else "multiclass"
    )
    return {
        **{
            f"{k}_f1": f1_score(gold, predicted, labels=present, average=k)
            for k in ("micro", "macro")
        },
        "p_at_5": measure("p_at_5", gold, found["scores"], "multilabel"),
        "calibration_error": calibration_error(bins),
        "predicted_documents_per_s": len(gold) / float(found["seconds"]),
        "imports_torch": bool(found["torch"]),
    }


def contest(folder: Path, work: Path, minutes: float, peers: list[str]) -> dict[str, Any]:
    splits, out = peer_models.Splits.read(folder), work / "longdoc"
    gold, rows = splits.gold["test"], {}
    train, dev, test = (str(peer_models.split_file(folder, s)) for s in ("train", "dev", "test"))

    def step(name: str, seconds: float = 0) -> list[str]:
        return [sys.executable, peer_models.__file__, name, str(folder), str(work), str(seconds)]

    for who in ("longdoc", *peers):
        print(f"{folder.name}: {who}", file=sys.stderr, flush=True)
        if who == "longdoc":
            command = [sys.executable, "-m", "longdoc", "compare", train, f"--dev={dev}"]
            command += [f"--test={test}", f"--out={out}", f"--minutes={minutes}"]
        else:
            command = step(f"fit_{who}", rows["longdoc"]["seconds"])
        seconds, peak = seconds_and_peak_bytes(command)
        seconds_and_peak_bytes(step(f"predict_{who}"))
        found = np.load(work / f"{who}.npz")
        rows[who] = row = {"seconds": seconds, "peak_bytes": peak, **quality(splits, found)}
        if who == "longdoc":
            ours, thresholds = found, assessment.read_assessment(out / "model").review_thresholds
            row["method"] = json.loads((out / "model/longdoc.json").read_text())["settings"][
                "method"
            ]
            row["model_bytes"] = sum(f.stat().st_size for f in (out / "model").rglob("*"))
            row["steps"] = json.loads((out / "schedule.json").read_text())["done"]
            row["take_over"] = take_over(gold, found, thresholds)
            continue
        lead = f1_difference(gold, ours["predicted"], found["predicted"], np.arange(len(gold)))
        row["lead_of_longdoc"] = asdict(lead)
        if "held_out" in found:
            known, scores = splits.gold["known"], found["held_out"]
            thresholds = review.review_thresholds(
                known, splits.decide(scores), scores, np.arange(len(known))
            )
            row["take_over"] = take_over(gold, found, thresholds)
    sizes = {split: len(splits.gold[split]) for split in ("train", "dev", "test")}
    return {"documents": sizes, "labels": len(splits.labels), "contenders": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--output", type=Path, help="for the JSON; its other corpora stay")
    parser.add_argument("--keep", type=Path, help="a new folder for the models and reports")
    given = parser.parse_args()
    libraries = ["scikit-learn", *(peer for peer in given.peers if peer != "script")]
    setting = {"device": cpu_name(), "cores": granted_cores(), "minutes": given.minutes}
    setting["versions"] = {name: version(name) for name in libraries}
    is_there = given.output and given.output.exists()
    corpora = json.loads(given.output.read_text())["corpora"] if is_there else {}
    print("| corpus | contender | micro-F1 | macro-F1 | P@5 | seconds | peak GB |")
    print("|---|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in given.folders:
            work = (given.keep or Path(scratch)) / folder.name
            work.mkdir(parents=True)
            found = contest(folder, work, given.minutes, given.peers)
            corpora[folder.name] = setting | found
            for who, row in found["contenders"].items():
                scores = " | ".join(
                    f"{100 * row[k]:.1f}" for k in ("micro_f1", "macro_f1", "p_at_5")
                )
                costs = f"{row['seconds']:.0f} | {row['peak_bytes'] / 1e9:.1f}"
                print(f"| {folder.name} | {who} | {scores} | {costs} |", flush=True)
            if given.output:
                write_record(given.output, 1, {"corpora": corpora})


if __name__ == "__main__":
    main()
