"""A short campaign on a real SLURM, in the conda environments. Run by `make test-slurm`."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from longdoc.study.runs import read_scores
from support import sources
from support.workflow import ROOT, Workflow, project_of

pytestmark = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="`make test-slurm` runs this"
)
QUICKLY = [
    "--profile",
    "slurm",
    "--slurm-init-seconds-before-status-checks=2",
    "--seconds-between-status-checks=2",
    "--latency-wait=5",
]


@pytest.fixture(autouse=True)
def three_jobs_at_most(monkeypatch):
    monkeypatch.setenv("PATH", str(ROOT / "tools/capped-sbatch"), prepend=os.pathsep)
    yield
    subprocess.run(["scancel", "--user", str(os.getuid())], check=True)


def wait_for(controller, condition):
    give_up = time.monotonic() + 400
    while not condition():
        assert controller.poll() is None
        assert time.monotonic() < give_up
        time.sleep(0.1)


def resumed_from(log):
    """The step, or 0. Snakemake deletes a job's log before each try."""
    try:
        found = re.search(r"going on from step (\d+)", log.read_text())
    except FileNotFoundError:
        return 0
    return int(found[1]) if found else 0


def queue():
    listed = subprocess.check_output(["squeue", "-h", "-t", "running", "-o", "%i %k"], text=True)
    return dict(line.split() for line in listed.splitlines())


def test_a_disturbed_campaign_ends_as_a_calm_one(tmp_path, tiny_bert):
    settings = {
        "method": "truncate",
        "backbone": "tiny",
        "batch_size": 1,
        "patience": None,
        "epochs": 60,
    }
    config = yaml.safe_load((ROOT / "configs/local_slurm.yaml").read_text()) | {
        "select": ["a"],
        "seeds": [1, 2],
        "backbones": {"tiny": str(tiny_bert)},
        "length_tokenizer": "tiny",
        "studies": {"a": {"corpora": ["hyperpartisan"], "settings": settings}},
        "hardware": {"threads": 1, "checkpoint_minutes": 0.02, "precision": "fp32"},
    }
    workflow, project = Workflow(tmp_path, **config), project_of(tmp_path, **config)
    sources.hyperpartisan(workflow.raw)
    records = project.metrics_of(project.arms["a"][0])
    log = project.paths.log("train", "hyperpartisan", records[0].parents[1].name, "seed1")

    def newest_checkpoint():
        return max(project.paths.unfinished(records[0]).glob("step-*"), default=None)

    def first_seeds_job():
        earlier = newest_checkpoint()
        wait_for(controller, lambda: newest_checkpoint() != earlier)
        return next(job for job, comment in queue().items() if comment.endswith("_1"))

    site = Path(os.environ["SLURM_CONF"]).parent
    # The user's other work leaves room for one job, so one of the two seeds is refused.
    hold = ["sbatch", "--parsable", "--hold", "--wrap=true"]
    others = [subprocess.check_output(hold, text=True).strip() for _ in range(2)]
    # With no retries at all, only waiting and progress let the runs go on.
    with (tmp_path / "first.txt").open("w") as output:
        command = workflow.command("all", *QUICKLY, "--retries=0")
        controller = subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=output)
    try:
        wait_for(controller, lambda: any("fine_tune" in job for job in queue().values()))
        wait_for(controller, (site / "refused.txt").read_text)
        subprocess.run(["scancel", others[0]], check=True)
        cancelled = first_seeds_job()
        wait_for(controller, lambda: len(queue()) == 2)  # side by side
        details = subprocess.check_output(["scontrol", "show", "job", cancelled], text=True)
        assert re.search(r"TresPerJob=gres.gpu:fake:1", details)
        assert "Partition=gpu" in details
        subprocess.run(["scancel", cancelled], check=True)
        wait_for(controller, lambda: resumed_from(log))
        after_cancel = resumed_from(log)
        orphan = first_seeds_job()
        # Held, so that it is still there for the next controller however fast the machine is.
        subprocess.run(["scontrol", "suspend", orphan], check=True)
    finally:
        controller.kill()
        controller.wait()
    workflow.run("all", *QUICKLY)
    assert resumed_from(log) > after_cancel
    assert log.with_suffix(".history").read_text().count("started on") == 3
    assert (tmp_path / "first.txt").read_text().count("AssocMaxSubmitJobLimit") == 1

    accounts = (site / "jobs.txt").read_text()
    assert re.search(rf"JobId={orphan} .*JobState=CANCELLED", accounts)
    assert re.search(r"Partition=cpu", accounts)
    # The venv has another version, so this came from the conda environment.
    assert (
        "python=" + json.loads(records[0].read_text())["versions"]["python"]
        in (ROOT / "envs/train.yaml").read_text()
    )
    assert project.paths.report.exists()

    disturbed = read_scores(records[0], "test", 2)
    records[0].unlink()
    workflow.run(str(records[0].relative_to(tmp_path)), "--software-deployment-method=conda")
    assert np.array_equal(read_scores(records[0], "test", 2), disturbed)

    for name in ("slurm/config.yaml", "envs/train.yaml"):
        with (tmp_path / name).open("a") as file:
            file.write("# a comment\n")
    due = re.findall(r"rule (\w+):", workflow.run("all", "--dry-run", *QUICKLY).output)
    assert "summary" in due  # the first seed's record is newer than it
    assert "fine_tune" not in due


@pytest.mark.parametrize(
    ("partition", "words", "key"),
    [
        ("absent", "Invalid partition name specified", "cluster.cpu_partition"),
        ("brief", "PartitionTimeLimit", "cluster.max_minutes"),  # accepted, and left pending
    ],
)
def test_a_request_that_cannot_be_granted_fails_at_once(tmp_path, partition, words, key):
    create = ["scontrol", "create", "PartitionName=brief", "Nodes=localhost", "MaxTime=5"]
    if partition == "brief":
        subprocess.run(create, check=True)
    workflow = Workflow(tmp_path, cluster={"cpu_partition": partition})
    sources.hyperpartisan(workflow.raw)
    outcome = workflow.attempt("results/data/hyperpartisan/manifest.json", *QUICKLY)
    assert outcome.status != 0
    assert re.search(f"{words}.*{key}", outcome.output), outcome.output
    assert "Trying to restart" not in outcome.output
    assert not subprocess.check_output(["squeue", "-h", "-t", "pending"])


def test_a_run_saves_and_stops_before_its_time_limit(tmp_path, tiny_bert):
    settings = {"method": "truncate", "backbone": str(tiny_bert), "patience": None, "epochs": 10**6}
    config = {
        "length_tokenizer": str(tiny_bert),
        "studies": {"a": {"corpora": ["hyperpartisan"], "settings": settings}},
    }
    config |= {"cluster": {"gpus": 0, "max_minutes": 1}, "hardware": {"threads": 1}}
    workflow, project = Workflow(tmp_path, **config), project_of(tmp_path, **config)
    sources.hyperpartisan(workflow.raw)
    record = project.metrics_of(project.arms["a"][0])[0]
    target = str(record.relative_to(tmp_path))
    workflow.run(target, "--omit-from=fine_tune")
    log = project.paths.log("train", "hyperpartisan", record.parents[1].name, "seed1")
    controller = subprocess.Popen(workflow.command(target, *QUICKLY, "--retries=0"), cwd=tmp_path)
    try:
        wait_for(controller, lambda: resumed_from(log))
    finally:
        controller.kill()
        controller.wait()
    said = "".join(file.read_text() for file in tmp_path.glob(".snakemake/slurm_logs/*/*/*.log"))
    assert f"saved at step {resumed_from(log)}, before the job's time limit" in said
