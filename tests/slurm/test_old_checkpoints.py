"""The papers' backbones, in their own files, are fetched and train in the locked environments."""

import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from longdoc.study.runs import read_run, read_scores
from support import sources
from support.old_checkpoints import save_bigbird, save_longformer
from support.workflow import ROOT, Workflow, project_of

pytestmark = pytest.mark.skipif(
    "SNAKEMAKE_CONDA_PREFIX" not in os.environ or "SLURM_CONF" not in os.environ,
    reason="`make test-slurm` runs this",
)


def test_longformer_and_bigbird_train_whatever_the_home_folder_holds(tmp_path, monkeypatch):
    folders = {
        "longformer": save_longformer(tmp_path / "models/longformer"),
        "bigbird": save_bigbird(tmp_path / "models/bigbird"),
    }
    # Any of these would stop a job that saw it.
    for folder in (
        "path",
        "home/lib/python3.11/site-packages",
        "home/lib/python3.12/site-packages",
    ):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "transformers.py").write_text("raise SystemExit('leaked')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "home"))
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")

    study = {
        "corpora": ["hyperpartisan"],
        "settings": {"epochs": 1, "max_length": 1024},
        "variants": {name: {"method": name, "backbone": name} for name in folders},
    }
    config = {
        "select": ["old"],
        "seeds": [1],
        "backbones": {name: str(folder) for name, folder in folders.items()},
        "length_tokenizer": "bigbird",
        "studies": {"old": study},
        "hardware": {"threads": 1},
        "keep_weights": True,
    }
    workflow, project = Workflow(tmp_path, **config), project_of(tmp_path, **config)
    sources.hyperpartisan(workflow.raw)
    records = [project.metrics_of(arm)[0] for arm in project.arms["old"]]
    targets = [str(record.relative_to(tmp_path)) for record in records]
    workflow.run(*targets, "--software-deployment-method=conda", "--cores=2")

    for record, folder in zip(records, folders.values(), strict=True):
        assert f"python={read_run(record)['versions']['python']}" in (
            (ROOT / "envs/train.yaml").read_text()
        )
        assert np.isfinite(read_scores(record, "test", 2)).all()
        # Two small steps away from the checkpoint's weights, so they were loaded, and trained.
        ending = "layer.0.output.dense.weight"
        trained = load_file(record.parent / "model/model.safetensors")
        [after] = (value for key, value in trained.items() if key.endswith(ending))
        stored = torch.load(folder / "pytorch_model.bin")
        [before] = (value for key, value in stored.items() if key.endswith(ending))
        assert 0 < (after - before).abs().max() < 1e-3
