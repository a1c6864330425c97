"""The package without its heavy libraries, and without what Windows lacks.

`make test-core` does the same in a real install of longdoc-core.
"""

import inspect
import json
import subprocess
import sys

import pytest

import longdoc
from support.documents import pdf
from support.workflow import ROOT

WITHOUT = {
    "core": """
for name in "torch transformers accelerate tokenizers spacy snakemake datasets matplotlib".split():
    sys.modules[name] = None
""",
    "windows": """
import os, signal
sys.modules["resource"] = sys.modules["fcntl"] = None
del os.killpg, os.EX_TEMPFAIL
for name in "SIGHUP SIGPIPE SIGPROF SIGTRAP setitimer pthread_sigmask".split():
    delattr(signal, name)
""",
}
MODEL = next((ROOT / "tests/stored").glob("ngram*/**/longdoc.json")).parent


@pytest.fixture
def command(tmp_path):
    rows = (f"about {('cats', 'dogs')[n % 2]} number {n},{'ab'[n % 2]}\n" for n in range(40))
    (tmp_path / "notes.csv").write_text("text,label\n" + "".join(rows))

    def run(system, *arguments):
        """Every process that the command starts lacks the same."""
        (tmp_path / "sitecustomize.py").write_text(f"import sys{WITHOUT[system]}")
        path = [str(tmp_path), str(ROOT / "workflow_scripts")]
        return subprocess.run(
            [sys.executable, "-m", "longdoc", *arguments],
            cwd=tmp_path,
            env={"PYTHONPATH": ":".join(path), "LONGDOC_TEXT_CACHE": "off"},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["compare", "notes.csv", "--out=out", "--methods=truncate"], "./core[neural]"),
        (["compare", "notes.csv", "--out=out", "--tapt"], "./core[neural]"),
        (["compare", "notes.csv", "--out=out", "--profile=slurm"], "pip install ."),
        (["inspect", "hf:a/b"], "pip install datasets"),
        (["bench"], "./core[neural]"),
        (["gpu-check"], "./core[neural]"),
        (["run", "all"], "pip install ."),
        (["doctor"], "pip install ."),
    ],
)
def test_the_core_says_what_to_install(command, arguments, fix):
    done = command("core", *arguments)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and fix in done.stderr


def test_the_core_plans_no_transformer_and_says_why(command):
    done = command("core", "compare", "notes.csv", "--out=out", "--minutes=600", "--dry-run")
    assert "No transformer is tried" in done.stdout and "truncate" not in done.stdout


def test_on_windows_a_model_predicts_and_the_rest_points_to_wsl(command, tmp_path):
    (tmp_path / "one.pdf").write_bytes(pdf(["A page of text."]))
    assert json.loads(command("windows", "predict", MODEL, "one.pdf").stdout)["labels"]
    assert command("windows", "inspect", "notes.csv").returncode == 0
    assert "on 40 documents" in command("windows", "evaluate", MODEL, "notes.csv").stdout
    assert "WSL" in command("windows", "compare", "notes.csv", "--out=out").stderr


def test_an_editor_sees_the_public_names():
    assert set(longdoc.__all__) == set(dir(longdoc)) - {"__version__"}
    assert all(inspect.getdoc(getattr(longdoc, name)) for name in longdoc.__all__)
    assert (ROOT / "workflow_scripts/longdoc/py.typed").exists()
