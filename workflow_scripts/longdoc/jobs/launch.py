"""The command lines that start a job's Python."""

import os
from pathlib import Path

from longdoc.base.host import TORCH_SWITCHES

ACCELERATE_CONFIG = Path(__file__).with_name("accelerate.yaml")


def training_command(python: str, processes: int, *, require_gpu: bool) -> list[str]:
    """What goes before a training script. No setting of the user's own reaches accelerate."""
    unset = [f"-u{name}" for name in sorted(os.environ) if name.startswith("ACCELERATE_")]
    command = ["env", *unset, "HF_HUB_OFFLINE=1"]
    command += [f"{name}={value}" for name, value in TORCH_SWITCHES.items()]
    command += ["LONGDOC_REQUIRE_GPU=1", python] if require_gpu else [python]
    if processes > 1:
        command += ["-m", "accelerate.commands.launch", "--quiet", f"--num_processes={processes}"]
        command += ["--config_file", str(ACCELERATE_CONFIG)]
    return command
