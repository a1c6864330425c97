"""Sums gradients over processes.

Not DistributedDataParallel: processes run different numbers of micro-batches, some of them none,
and not every weight is used.
"""

import torch
from accelerate import Accelerator
from torch import distributed, nn


def sum_gradients(model: nn.Module, accelerator: Accelerator) -> None:
    if accelerator.num_processes == 1:
        return
    parameters = list(model.parameters())
    mine = torch.tensor([p.grad is not None for p in parameters], device=accelerator.device)
    pending = []
    for parameter, used in zip(
        parameters, accelerator.reduce(mine.int(), "sum").tolist(), strict=True
    ):
        if used:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            pending.append(distributed.all_reduce(parameter.grad, async_op=True))
    for transfer in pending:
        transfer.wait()
