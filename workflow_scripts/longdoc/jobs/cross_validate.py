"""Cross-validates a finished run whose method gives no out-of-fold scores itself."""

import logging

import numpy as np

from longdoc.classical.folds import fold_numbers
from longdoc.jobs.fit import split_of
from longdoc.plugins import blaming, checked_scores
from longdoc.scoring.cross_fitting import FOLDS, dev_folds
from longdoc.scoring.gold import Gold
from longdoc.scoring.held_out import CROSS_VALIDATED, held_out_scores, write_held_out
from longdoc.study.project import Project
from longdoc.study.settings import Settings

log = logging.getLogger(__name__)


def _out_of_fold(
    gold: Gold, settings: Settings, seed: int, needs_dev: bool
) -> dict[str, np.ndarray]:
    """Each fold's model is tuned on dev: on its other folds, if dev is to be scored too."""
    splits = {name: split_of(gold, name) for name in ("train", "dev")}
    folds = {"train": fold_numbers(splits["train"].gold, splits["train"].groups, FOLDS)}
    if (count := folds["train"].max() + 1) < 2:
        return {}
    if needs_dev and gold.counts["dev"] > 1:
        folds["dev"] = dev_folds(splits["dev"].gold, splits["dev"].groups) % count
    scores = {name: np.zeros(splits[name].gold.shape, np.float32) for name in folds}
    for fold in range(count):
        log.info("%s: fold %d of %d", settings.name, fold + 1, count)
        seen = splits | {name: splits[name].part(folds[name] != fold) for name in folds}
        method = settings.new_method(gold.task, gold.labels)
        method.fit(seen["train"], seen["dev"], seed)
        for name, numbers in folds.items():
            if texts := splits[name].part(numbers == fold).texts:
                scores[name][numbers == fold] = checked_scores(
                    settings.method, method.scores(texts), len(texts), len(gold.labels)
                )
    return scores


def cross_validate(project: Project, corpus: str, run: str, seed: int | str) -> None:
    """It costs about four fits. Neural methods and ensembles are left as they are."""
    gold, settings = Gold(project, corpus), project.runs[corpus, run]
    if settings.kind.neural or settings.kind.combines:
        return
    known = held_out_scores(project.paths, corpus, run, seed, len(gold.labels))
    if "train" not in known:
        with blaming(settings.method):
            scores = _out_of_fold(gold, settings, int(seed), needs_dev="dev" not in known)
        write_held_out(project.paths.run(corpus, run, seed) / CROSS_VALIDATED, gold, scores)
