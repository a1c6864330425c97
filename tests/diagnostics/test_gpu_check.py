"""`longdoc gpu-check`, small, on a CPU, and that its checks can fail."""

import gc
import json
import os
import subprocess
import sys
import weakref

import pytest
import torch

from longdoc.diagnostics.gpu_check import ON_CPU, equals_stock, resumes, synthetic_runs
from longdoc.errors import LongdocError
from longdoc.jobs.neural.synthetic import take_steps
from longdoc.methods.registry import BUILT_IN, method_class
from longdoc.neural import attention as kernels
from longdoc.neural import loop
from longdoc.neural.checkpoints import Checkpoints
from longdoc.neural.device import start_accelerator
from longdoc.neural.loop import state_of

NOT_ON_A_BARE_MACHINE = (
    "pydantic",
    "snakemake",
    "datasets",
    "spacy",
    "matplotlib",
    "scipy",
    "sklearn",
    "pandas",
    "pyarrow",
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return synthetic_runs(ON_CPU, tmp_path_factory.mktemp("random"))["truncate"]


def test_it_passes_on_a_bare_machine_with_no_network(tmp_path):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({NOT_ON_A_BARE_MACHINE}))"
    (tmp_path / "sitecustomize.py").write_text(blocked)
    bare = {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "longdoc", "gpu-check"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | bare, check=True)
    report = json.loads((tmp_path / "gpu-check.json").read_text())
    status = {check["name"]: check["status"] for check in report["checks"]}
    assert {name for name in status if status[name] != "ok"} == {"GPU", "fp16"}
    neural = [name for name in BUILT_IN if method_class(name).neural]
    assert {f"{name} trains in bf16" for name in [*neural, "TAPT of Longformer"]} <= set(status)
    assert report["benchmark"]["results"]


def test_a_wrong_window_is_found(monkeypatch):
    attend = kernels.attend
    monkeypatch.setattr(
        kernels, "attend", lambda *given: attend(*given[:4], given[4] - 1, given[5])
    )
    with pytest.raises(LongdocError, match="relative error"):
        equals_stock("longformer", ON_CPU, torch.device("cpu"), "fp32")


def test_a_lost_optimiser_state_is_found(run, monkeypatch, tmp_path):
    restore = loop.restore

    def forgetful(trainer, state):
        restore(trainer, state)
        trainer.optimizer.state.clear()

    monkeypatch.setattr(loop, "restore", forgetful)
    with pytest.raises(LongdocError, match="differ"):
        resumes(run, start_accelerator("fp32"), tmp_path)


def test_a_resumed_run_frees_the_weights_that_it_loaded(run, tmp_path):
    loaded, alive = [], []

    class Watched(Checkpoints):
        def load(self):
            state = super().load()
            loaded.extend(weakref.ref(v) for k, v in state[0].items() if k.startswith("model/"))
            return state

        def due(self):
            gc.collect()
            alive.append(sum(tensor() is not None for tensor in loaded))
            return False, False

    trainer, checkpoints = run.trainer(start_accelerator("fp32")), Watched(tmp_path, "", 0)
    take_steps(trainer, 1)
    checkpoints.save(1, state_of(trainer))
    resumed = run.trainer(start_accelerator("fp32"))
    resumed._finished = lambda: bool(alive)
    resumed.fit(checkpoints)
    assert loaded and not any(alive)


def test_a_job_turns_cudnn_attention_off():
    torch.backends.cuda.enable_cudnn_sdp(True)
    start_accelerator("fp32")
    assert not torch.backends.cuda.cudnn_sdp_enabled()
