"""LoRA (Hu et al., 2021), through peft: low-rank updates to a frozen backbone."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from longdoc.base.install import require


def add_lora(transformer: Any, rank: int) -> None:
    """Freeze the backbone, and give an update to each dense layer that longdoc runs."""
    require("`lora_rank`", "peft")
    from peft import LoraConfig, inject_adapter_in_model

    layers = {n: m for n, m in transformer.named_modules() if isinstance(m, nn.Linear | Conv1D)}
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[name for name in layers if not name.startswith("pooler")],
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    inject_adapter_in_model(config, transformer)
    transformer.has_lora = True


def weight_of(layer: Any) -> Tensor:
    """Return a dense layer's weight, with its update if it has one."""
    if hasattr(layer, "base_layer"):
        return layer.weight + layer.get_delta_weight("default")
    return layer.weight


def _frozen(model: nn.Module) -> dict[str, nn.Parameter]:
    adapted = ((name, m) for name, m in model.named_modules() if getattr(m, "has_lora", False))
    return {n: p for name, m in adapted for n, p in m.named_parameters(name) if not p.requires_grad}


def _in_fp32(_module: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
    return output.float()


def halve_frozen(model: nn.Module, dtype: torch.dtype) -> None:
    """Hold the frozen matrices in half precision. States stay in fp32, as in mixed precision."""
    for name, parameter in _frozen(model).items():
        if parameter.ndim > 1:
            parameter.data = parameter.data.to(dtype)
            if isinstance(owner := model.get_submodule(name.rpartition(".")[0]), nn.Embedding):
                owner.register_forward_hook(_in_fp32)


def trained_state(model: nn.Module) -> dict[str, Tensor]:
    frozen = _frozen(model)
    return {name: value for name, value in model.state_dict().items() if name not in frozen}


def load_trained_state(model: nn.Module, state: dict[str, Tensor]) -> None:
    model.load_state_dict({name: p.data for name, p in _frozen(model).items()} | state)


@torch.no_grad()
def merged_state(model: nn.Module) -> dict[str, Tensor]:
    """Return the weights with the updates added in, as a model without LoRA would name them."""
    state = {
        n.replace(".base_layer", ""): v for n, v in model.state_dict().items() if ".lora_" not in n
    }
    layers = ((name, m) for name, m in model.named_modules() if hasattr(m, "base_layer"))
    return state | {f"{name}.weight": weight_of(layer) for name, layer in layers}
