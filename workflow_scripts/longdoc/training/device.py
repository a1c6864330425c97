"""The hardware that a job runs on."""

from typing import Any

import torch
from accelerate import Accelerator

from longdoc.training.host import cpu_name, peak_resident_bytes

_CPU_TOKEN_BUDGET = 4096
# Activations of one token in one layer, per unit of width, in mixed precision, with room to spare.
_BYTES_PER_UNIT = 64


def start_accelerator(precision: str = "auto") -> Accelerator:
    if precision == "auto":
        precision = "fp32"
        if torch.cuda.is_available():
            precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return Accelerator(mixed_precision="no" if precision == "fp32" else precision)


def default_token_budget(device: torch.device, config: Any) -> int:
    if device.type != "cuda":
        return _CPU_TOKEN_BUDGET
    # Half is left for the weights, their gradients and the optimiser.
    free = torch.cuda.get_device_properties(device).total_memory // 2
    per_token = _BYTES_PER_UNIT * config.hidden_size * config.num_hidden_layers
    return min(max(free // per_token, 512), 65_536)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return cpu_name() if device.type == "cpu" else device.type


def peak_memory_bytes(device: torch.device) -> int:
    """On a CPU, that of the whole process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return peak_resident_bytes()
