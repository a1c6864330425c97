"""Which GPUs count as usable. nvidia-smi is a small script here."""

import os

import pytest

from longdoc.base import isolation
from longdoc.base.gpus import usable_gpus

TWO = "echo A100; echo A100"


@pytest.mark.parametrize(
    ("driver", "visible", "torch_sees", "expected"),
    [
        (TWO, None, 2, ["0", "1"]),
        (TWO, "3", 1, ["3"]),
        (TWO, "", 2, []),
        (TWO, None, 0, []),  # an old driver, or a CPU build
        ("echo No devices were found; exit 6", None, 2, []),
        ("true", None, 2, []),
    ],
)
def test_the_driver_and_torch_must_both_see_it(
    tmp_path, monkeypatch, driver, visible, torch_sees, expected
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(isolation, "call", lambda *_: {"devices": torch_sees})
    assert usable_gpus.__wrapped__() == expected


def test_a_rocm_gpu_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("longdoc.base.gpus._ROCM_DEVICE", tmp_path)
    monkeypatch.setattr(isolation, "call", lambda *_: {"devices": 1})
    assert usable_gpus.__wrapped__() == ["0"]
