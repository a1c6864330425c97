"""Which of this machine's GPUs can be trained on."""

import os
import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from longdoc.base import isolation
from longdoc.errors import LongdocError, last_lines

_ROCM_DEVICE = Path("/dev/kfd")


def nvidia_smi(field: str) -> list[str]:
    """Return that field of each GPU that NVIDIA's driver lists, or raise with the cause."""
    if not shutil.which("nvidia-smi"):
        raise LongdocError("there is no nvidia-smi")
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LongdocError(f"nvidia-smi gives no answer: {error}") from error
    if done.returncode or not done.stdout.strip():
        raise LongdocError(f"nvidia-smi says: {last_lines(done.stdout + done.stderr, 2)}")
    return [line.strip() for line in done.stdout.strip().splitlines()]


def torch_build() -> dict[str, Any]:
    """Describe the installed torch. Call it in another process, since it imports torch."""
    torch = import_module("torch")

    return {
        "version": torch.__version__,
        "cuda": torch.version.cuda,
        "architectures": torch.cuda.get_arch_list(),  # empty where it cannot use a GPU
        "devices": torch.cuda.device_count() if torch.cuda.is_available() else 0,
    }


@cache
def usable_gpus(by_own_torch: bool = True) -> list[str]:
    """Return each usable GPU as a value for CUDA_VISIBLE_DEVICES.

    The driver must list it, and torch must see it: an old driver or a CPU build will not do. Pass
    False where jobs train with another torch than this Python's.
    """
    try:
        count = len(nvidia_smi("name"))
    except LongdocError:
        count = int(_ROCM_DEVICE.exists())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not count or visible in ("", "-1"):
        return []
    if by_own_torch:
        try:
            count = isolation.call(sys.executable, "longdoc.base.gpus:torch_build")["devices"]
        except LongdocError:
            return []
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]
