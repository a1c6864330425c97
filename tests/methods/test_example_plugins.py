"""The outside package in `examples/`, through `compare`, `predict` and a study."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

import longdoc
from longdoc.cli import main
from longdoc.study.corpus import read_texts
from longdoc.study.paths import Paths
from longdoc.study.runs import read_scores
from support.words import paragraphs
from support.workflow import ROOT

METHODS = ("naive_bayes", "head_and_tail")


def longdoc_command(folder, *arguments):
    command = [sys.executable, "-m", "longdoc", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def compared(tmp_path_factory, tiny_bert):
    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    rows = [
        ("\n\n".join(paragraphs(rng, [n % 3], long=n % 9 == 0)), "abc"[n % 3]) for n in range(60)
    ]
    with (folder / "notes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    (folder / "brief.yaml").write_text("overrides: {epochs: 1, max_length: 64}")
    options = [f"--methods={','.join(METHODS)}", "--seeds=1", "--configfile=brief.yaml"]
    longdoc_command(
        folder, "compare", "notes.csv", "--out=out", f"--backbone={tiny_bert}", *options
    )
    return folder / "out"


@pytest.mark.parametrize("method", METHODS)
def test_each_is_short(method):
    assert len((ROOT / f"examples/longdoc_example/{method}.py").read_text().splitlines()) < 60


@pytest.mark.parametrize("method", METHODS)
def test_its_saved_model_gives_its_runs_scores(compared, method):
    assert method in (compared / "report.html").read_text()
    (record,) = compared.glob(f"runs/documents/{method}-v1-*/seed1/metrics.json")
    predictions = longdoc.load(record.parent).predict(
        read_texts(Paths(compared), "documents", "test")
    )
    scores = [list(prediction["scores"].values()) for prediction in predictions]
    np.testing.assert_allclose(scores, read_scores(record, "test", 3), atol=1e-5)
    assert any(prediction["cut"] for prediction in predictions) == (method == "head_and_tail")


@pytest.mark.parametrize("method", METHODS)
def test_predict_explains_it(compared, method, capsys):
    (model,) = compared.glob(f"runs/documents/{method}-*/seed1/model")
    main(["predict", str(model), str(compared.parent / "notes.csv"), "--explain"])
    results = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert len(results) == 60
    assert any(passages for result in results for passages in result["explanation"].values())


def test_a_study_varies_their_settings(compared):
    config = yaml.safe_load((compared / "compare.yaml").read_text())
    study = config["studies"]["comparison"] | {"vary": {"smoothing": [1, 9], "head_share": [0.5]}}
    (compared / "more.yaml").write_text(yaml.safe_dump({"studies": {"mine": study}}))
    longdoc_command(compared, "run", "tables/mine.csv", "--configfile", "compare.yaml", "more.yaml")
    table = (compared / "tables/mine.md").read_text()
    assert "smoothing=9" in table and "head_share=0.5" in table and "not run" not in table
    assert len(list(compared.glob("runs/documents/*/seed1"))) == 4  # smoothing=1 was there
