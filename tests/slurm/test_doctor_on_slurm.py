"""`longdoc doctor` on a real SLURM, in the conda environments. Run by `make test-slurm`."""

import json
import os
import subprocess

import pytest
import yaml

from longdoc.cli import main
from longdoc.diagnostics.doctor.cluster import check_node, check_request, largest_requests
from longdoc.diagnostics.doctor.findings import Scope
from support import sources
from support.workflow import ROOT, project_of

pytestmark = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="`make test-slurm` runs this"
)


@pytest.fixture
def scope_of(tmp_path, tiny_bert):
    sources.hyperpartisan(tmp_path / "raw")

    def scope(**cluster):
        config = yaml.safe_load((ROOT / "configs/local_slurm.yaml").read_text())
        config["cluster"] |= cluster
        settings = {"method": "truncate", "backbone": "tiny", "tapt": True}
        config |= {
            "download": False,
            "whole_corpora": False,
            "select": ["a"],
            "backbones": {"tiny": str(tiny_bert)},
            "length_tokenizer": "tiny",
            "studies": {"a": {"corpora": ["hyperpartisan"], "settings": settings}},
        }
        return Scope(project_of(tmp_path, **config))

    return scope


@pytest.fixture
def short_partition():
    make = ["scontrol", "create", "PartitionName=short", "Nodes=localhost", "MaxTime=60"]
    subprocess.run(make, check=True)
    yield "short"
    subprocess.run(["scontrol", "delete", "PartitionName=short"], check=True)


def training_request(scope):
    return largest_requests(scope, attempts=3)[-1]


def failures(scope):
    findings = check_request(training_request(scope))
    return " ".join(f"{f.detail} {f.fix}" for f in findings if f.status == "failed")


def test_a_healthy_site_passes(scope_of, tmp_path, capsys, monkeypatch):
    scope_of(setup="export SITE=local")
    monkeypatch.chdir(tmp_path)
    main(["doctor", "--configfile", "mine.yaml", "--profile", "slurm", "--json"])
    checks = json.loads(capsys.readouterr().out)["checks"]
    passed = {check["name"]: check["detail"] for check in checks if check["status"] == "ok"}
    assert {"conda", "environment report", "set-up", "shared folder", "locks"} < passed.keys()
    assert any("TAPT, truncate, in the train environment" in detail for detail in passed.values())
    assert not list((tmp_path / "results").iterdir())


def test_a_wrong_partition_or_gpu(scope_of):
    assert not failures(scope_of())
    assert "Check cluster.gpu_partition" in failures(scope_of(gpu_partition="nowhere"))
    assert "cluster.gpu_type" in failures(scope_of(gpu_type="a100"))
    assert "cluster.constraint" in failures(scope_of(constraint="h100"))


def test_a_time_above_the_partitions(scope_of, short_partition):
    assert not failures(scope_of(gpu_partition=short_partition, max_minutes=60))
    said = failures(scope_of(gpu_partition=short_partition, max_minutes=61))
    assert "Set cluster.max_minutes to 60" in said


def test_a_probe_that_cannot_start_is_cancelled(scope_of, short_partition):
    subprocess.run(["scontrol", "update", "PartitionName=short", "State=DOWN"], check=True)
    scope = scope_of(gpu_partition=short_partition)
    (finding,) = check_node(scope.project, training_request(scope), None, wait=1)
    assert finding.status == "skipped"
    assert not subprocess.check_output(["squeue", "--noheader", "--partition=short"])
