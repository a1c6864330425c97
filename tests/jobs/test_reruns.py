"""The decisions on what is rerun. test_workflow.py has Snakemake act on them."""

import shutil

import pytest

from longdoc.jobs.needs import Needs
from longdoc.jobs.reruns import Reruns, Scheduler
from longdoc.study.canaries import Canaries
from longdoc.study.corpus import set_aside_stale_runs
from support.workflow import ROOT, project_of


def reruns_of(project, on_slurm=False):
    canaries = Canaries(project) if on_slurm else None
    scheduler = Scheduler(
        True, lambda corpus: None, lambda files: [("ancient", f) for f in files], lambda: canaries
    )
    return Reruns(Needs(project), scheduler)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize("on_slurm", [False, True])
def test_a_run_has_inputs_until_it_is_finished(tmp_path, on_slurm):
    project = project_of(tmp_path, select=["dai_ecthr"])
    reruns, run = reruns_of(project, on_slurm), project.arms["dai_ecthr"][0].settings.name
    inputs = reruns.training("ecthr", run, "1")
    assert project.paths.gold("ecthr") in inputs
    assert sum(file.parent.name == "canaries" for file in inputs) == on_slurm
    touch(project.paths.metrics("ecthr", run, 1))
    assert reruns.training("ecthr", run, "1") == []
    assert reruns.training("ecthr", run, "2") == inputs


def test_a_tapt_whose_weights_are_gone_ignores_the_times_of_its_inputs(tmp_path):
    project = project_of(tmp_path, select=["dai_ecthr"], download=True)
    reruns = reruns_of(project, on_slurm=True)
    names = "ecthr", project.arms["dai_ecthr"][0].settings.pretraining().name
    inputs = reruns.tapt(*names)
    touch(project.paths.tapt(*names))
    assert inputs and reruns.tapt(*names) == [("ancient", file) for file in inputs]
    project.paths.tapt_model(*names).mkdir()
    assert reruns.tapt(*names) == []


def test_stored_runs_are_set_aside_only_when_their_data_changes(tmp_path):
    paths = project_of(tmp_path).paths
    stored = ROOT / "tests/stored/format1/results/runs/documents"
    shutil.copytree(stored, paths.runs("documents"))
    digest = paths.trained_on("documents").read_text().split('"')[-2]
    set_aside_stale_runs(paths, "documents", digest)
    assert paths.gold("documents").exists()
    set_aside_stale_runs(paths, "documents", "other")
    assert not paths.gold("documents").exists()
    assert (paths.superseded / f"documents-{digest[:8]}-1" / "gold.parquet").exists()
