"""A trainer's whole state, as tensors and JSON.

The schedule, the data's order and dropout all follow from the seed and the step, so the step
stands for them.
"""

from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING

from torch import Tensor

from longdoc.training.checkpoints import State

if TYPE_CHECKING:
    from longdoc.training.loop import Trainer


def state_of(trainer: "Trainer") -> State:
    groups = {
        "model": trainer.model.state_dict(),
        "best": trainer.best_weights,
        "objective": trainer.objective.state,
    }
    groups |= {str(index): own for index, own in trainer.optimizer.state_dict()["state"].items()}
    tensors = {
        f"{group}/{name}": value for group, own in groups.items() for name, value in own.items()
    }
    return tensors, {"progress": asdict(trainer.progress), "scaler": trainer.scaler.state_dict()}


def restore(trainer: "Trainer", state: State) -> None:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in state[0].items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    trainer.model.load_state_dict(groups["model"])
    trainer.best_weights = groups["best"]
    for name, value in groups["objective"].items():
        trainer.objective.state[name].copy_(value)
    moments = {int(group): own for group, own in groups.items() if group.isdecimal()}
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": moments})
    if state[1]["scaler"]:
        trainer.scaler.load_state_dict(state[1]["scaler"])
    vars(trainer.progress).update(state[1]["progress"])
