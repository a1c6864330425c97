"""The training loop of a refit, which has no dev set and so chooses nothing."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from longdoc.training.loop import Trainer
from longdoc.training.objective import Objective
from longdoc.training.schedule import learning_rate

log = logging.getLogger(__name__)


class RefitTrainer(Trainer):
    """Trains for `epochs`, at the learning rate that the run had at each point of each epoch."""

    def __init__(
        self,
        objective: Objective,
        settings: Mapping[str, Any],
        *others: Any,
        epochs: int,
        run_documents: int,
    ) -> None:
        super().__init__(objective, {**settings, "epochs": epochs, "patience": None}, *others)
        self._run_settings = settings
        self._run_steps_per_epoch = math.ceil(run_documents / settings["batch_size"])
        self.optimizer.register_step_pre_hook(self._follow_run)

    def _follow_run(self, *_: Any) -> None:
        steps = self._run_steps_per_epoch
        step = self.progress.step * steps // self.steps_per_epoch
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self._run_settings, step, steps)

    def _close_epoch(self) -> None:
        progress = self.progress
        epoch, loss = len(progress.curve) + 1, progress.epoch_loss / progress.epoch_weight
        progress.curve.append({"epoch": epoch, "train_loss": loss, "dev": None})
        progress.epoch_loss, progress.epoch_weight, progress.best_epoch = 0.0, 0, epoch
        log.info("epoch %d: train loss %.4f", epoch, loss)
