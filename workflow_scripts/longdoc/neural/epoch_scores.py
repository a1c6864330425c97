"""Each epoch's scores on dev, kept beside the checkpoints until the run is recorded."""

from pathlib import Path

import numpy as np

from longdoc.base.limits import Task
from longdoc.stats.folds import CrossFittedChoice
from longdoc.stats.metrics import decide, micro_f1
from longdoc.stats.score_files import read_score_file, write_score_file


def _file(folder: Path, epoch: int) -> Path:
    return folder / f"dev-epoch-{epoch}.parquet"


def keep_epoch_scores(folder: Path, epoch: int, scores: np.ndarray, task: Task) -> None:
    write_score_file(_file(folder, epoch), {"dev": scores}, task)


def untuned_scores(
    folder: Path, epochs: int, gold: np.ndarray, groups: np.ndarray, task: Task
) -> dict[str, np.ndarray]:
    """Return, for each fold of dev, the scores of the epoch that is best on the other folds.

    Return {} if an epoch's scores are missing, as after resuming an earlier release's checkpoint.
    """
    files = [_file(folder, epoch) for epoch in range(1, epochs + 1)]
    if not all(file.exists() for file in files):
        return {}
    choice = CrossFittedChoice(
        gold, groups, lambda gold, scores: (micro_f1(gold, decide(scores, task)), 0.0)
    )
    for file in files:
        choice.offer(read_score_file(file, gold.shape[1])["dev"])
    return {"dev": choice.scores}


def delete_epoch_scores(folder: Path) -> None:
    for file in folder.glob("dev-epoch-*.parquet"):
        file.unlink()
