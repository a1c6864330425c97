"""The decisions on what is rerun. test_workflow.py has Snakemake act on them."""

import shutil

import pytest

from longdoc.base.install import source_files
from longdoc.jobs.reruns import Reruns
from longdoc.jobs.table import FineTune, Recommend, Tapt
from longdoc.study.corpus import set_aside_stale_runs
from longdoc.study.needs import Needs
from support.workflow import ROOT, project_of


def triggers(kind, project, *wildcards, on_slurm=False):
    reruns = Reruns(
        waits_for_canaries=lambda: on_slurm, ancient=lambda files: [("ancient", f) for f in files]
    )
    return reruns.triggers(kind(Needs(project), *wildcards))


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize("on_slurm", [False, True])
def test_a_run_has_inputs_until_it_is_finished(tmp_path, on_slurm):
    project = project_of(tmp_path, select=["dai_ecthr"])
    run = project.arms["dai_ecthr"][0].settings.name
    inputs = triggers(FineTune, project, "ecthr", run, "1", on_slurm=on_slurm)
    assert project.paths.gold("ecthr") in inputs
    assert sum(file.parent.name == "canaries" for file in inputs) == on_slurm
    touch(project.paths.metrics("ecthr", run, 1))
    assert triggers(FineTune, project, "ecthr", run, "1", on_slurm=on_slurm) == []
    assert triggers(FineTune, project, "ecthr", run, "2", on_slurm=on_slurm) == inputs


def test_a_tapt_whose_weights_are_gone_ignores_the_times_of_its_inputs(tmp_path):
    project = project_of(tmp_path, select=["dai_ecthr"], download=True)
    names = "ecthr", project.arms["dai_ecthr"][0].settings.pretraining().name
    inputs = triggers(Tapt, project, *names, on_slurm=True)
    touch(project.paths.tapt(*names))
    assert inputs and triggers(Tapt, project, *names, on_slurm=True) == [
        ("ancient", file) for file in inputs
    ]
    project.paths.tapt_model(*names).mkdir()
    assert triggers(Tapt, project, *names, on_slurm=True) == []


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


def test_the_export_and_the_page_watch_all_the_code_behind_them(tmp_path):
    project = project_of(tmp_path, recommend="dai_ecthr", keep_weights=True)
    watched = {file.name for file in triggers(Recommend, project)}
    assert {"comparison_page.py", "export.py", "calibration.py", "style.css"} <= watched
    with pytest.raises(AssertionError, match="no source file"):
        source_files("moved/*.py")


def test_a_new_curve_reruns_the_export(tmp_path):
    project = project_of(tmp_path, recommend="dai_ecthr", keep_weights=True)
    before = triggers(Recommend, project)[-1].read_text()
    touch(project.paths.curve("ecthr", "length"))
    assert triggers(Recommend, project)[-1].read_text() != before
