"""Gathers what an exported model carries with it."""

import numpy as np

from longdoc.report.comparison.exported_model import ExportedModel
from longdoc.report.comparison.next_steps import next_steps
from longdoc.scoring.assessment import Assessment, TrainingData, text_hash

_READING_FLAGS = {"label", "separator", "group"}


def _training_data(model: ExportedModel) -> TrainingData:
    gold, texts = model.gold, model.gold.texts(model.splits) or []
    lengths = np.percentile(list(map(len, texts)), np.arange(101)).tolist() if texts else []
    options = gold.project.options(gold.corpus)
    return TrainingData(
        model.documents,
        np.sum([gold.matrix(split).sum(0) for split in model.splits], 0).tolist(),
        options.model_dump(mode="json", include=_READING_FLAGS, exclude_defaults=True),
        lengths,
        sorted(set(map(text_hash, texts))),
    )


def assess(model: ExportedModel) -> Assessment:
    fitted = model.calibration, model.review_thresholds, model.calibrated_on
    return Assessment(*fitted, _training_data(model), next_steps(model))
