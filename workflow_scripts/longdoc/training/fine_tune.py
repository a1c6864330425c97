"""The job that fine-tunes one setting with one seed."""

import logging

from longdoc.scoring.record import write_run
from longdoc.study.project import Project
from longdoc.training.classification import predict
from longdoc.training.workbench import Workbench

log = logging.getLogger(__name__)


def fine_tune(project: Project, corpus: str, run: str, seed: str) -> None:
    settings, bench = project.runs[corpus, run], Workbench(project, corpus)
    log.info("%s on %s", settings.in_use(), bench.hardware()["device"])
    train, dev = (bench.labelled(settings, split) for split in ("train", "dev"))
    objective = bench.classification(settings, int(seed), train, dev)
    trainer = bench.trainer(objective, settings, int(seed), f"{run} seed {seed}")
    progress = trainer.fit()
    scores = {s: predict(trainer, bench.documents(settings, s)) for s in bench.gold.scored_splits}
    epochs = len(progress.curve)
    cost = bench.hardware() | {
        "train_seconds": progress.train_seconds + progress.dev_seconds,
        "train_docs_per_s": len(train.gold) * epochs / progress.train_seconds,
        "predict_docs_per_s": len(dev.gold) * epochs / progress.dev_seconds,
        "parameters": sum(parameter.numel() for parameter in trainer.model.parameters()),
    }
    write_run(
        bench.gold,
        settings,
        int(seed),
        scores,
        selected={"epoch": progress.best_epoch},
        curve=progress.curve,
        cost=cost,
        model_fingerprint=(bench.weights(settings) / "fingerprint").read_text(),
    )
