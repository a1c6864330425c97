"""A budgeted campaign, run by an ordinary user, on a site with the faults of real ones."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import sources
from support.models import save_backbone
from support.workflow import Workflow

pytestmark = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="`make test-slurm` runs this"
)
REFUSES_MEMORY = """#!/bin/sh
case "$*" in *--mem*) echo "sbatch: error: --mem is not allowed here" >&2 && exit 1 ;; esac
exec {} "$@"
"""
FLAGS = ["--executor=slurm", "--jobs=4", "--retries=1", "--slurm-status-command=squeue"]
FLAGS += ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
FLAGS += ["--slurm-requeue", "--slurm-pass-command-as-script"]


NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env"]


@pytest.fixture
def folder():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)


def test_hidden_partition_refused_memory_and_failed_launch(folder):
    variables = {
        "HOME": str(folder),
        "SQUEUE_PARTITION": "cpu",
        "PYTHONPATH": site.getsitepackages()[0],
    }
    variables = os.environ | variables | {"PATH": f"{folder}:/usr/bin:/bin"}
    # The venv's own Python may lie in root's home.
    pythons = [
        python
        for python in (sys.executable, "/usr/bin/python3")
        if not subprocess.run([*NOBODY, python, "-c", "import numpy"], env=variables).returncode
    ]
    if not pythons:
        pytest.skip("the user nobody cannot run this installation")
    (folder / "sbatch").write_text(REFUSES_MEMORY.format(shutil.which("sbatch")))
    (folder / "sbatch").chmod(0o755)
    backbone = str(save_backbone(folder / "tiny"))
    settings = {"method": "truncate", "backbone": backbone, "epochs": 1, "max_length": 64}
    config = {"select": ["a"], "seeds": [1], "length_tokenizer": "word-count", "budget": 1}
    config["studies"] = {"a": {"corpora": ["hyperpartisan"], "settings": settings}}
    cluster = {"cpu_partition": "hidden", "gpu_partition": "hidden", "require_gpu": False}
    workflow = Workflow(folder, hardware={"threads": 1}, **config)
    sources.hyperpartisan(workflow.raw)

    def run(target, **changes):
        _, *command = workflow.command(target, *FLAGS, cluster=cluster | changes)
        subprocess.run(["chown", "-R", "nobody", folder], check=True)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run([*NOBODY, pythons[0], *command], cwd=folder, env=variables, **streams)

    refused = run("corpora")
    assert refused.returncode and "cluster.request_memory" in refused.stdout, refused.stdout
    (Path(os.environ["SLURM_CONF"]).parent / "fail-once").touch()
    with ThreadPoolExecutor(1) as pool:
        campaign = pool.submit(run, "a", request_memory=False)
        while not campaign.done():  # a site would have other nodes to go on with
            subprocess.run(
                ["scontrol", "update", "NodeName=localhost", "State=RESUME"], capture_output=True
            )
            time.sleep(2)
    said = campaign.result().stdout
    assert not campaign.result().returncode, said
    assert said.count("A node failed to start the job") == 1
    assert len(re.findall(r"^budget: of 1 GPU hours", said, re.MULTILINE)) == 2
    assert said.count("has been submitted") == 5  # prepare twice, the canary, tokens and the run
    [record] = (workflow.results / "canaries").iterdir()
    assert json.loads(record.read_text())["flops_per_second"]["hyperpartisan"]["training"] > 0
