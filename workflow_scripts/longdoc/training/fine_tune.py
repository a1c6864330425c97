"""The job that fine-tunes one setting with one seed."""

import logging

from longdoc.scoring.record import write_run
from longdoc.study.project import Project
from longdoc.study.settings import Settings
from longdoc.training.checkpoints import Checkpoints
from longdoc.training.classification import predict
from longdoc.training.workbench import Workbench

log = logging.getLogger(__name__)


def fine_tune(project: Project, corpus: str, run: str, seed: str) -> None:
    bench = Workbench(project, corpus)
    with bench.claimed(project.paths.metrics(corpus, run, seed)) as checkpoints:
        if checkpoints:
            _train(bench, project.runs[corpus, run], int(seed), checkpoints)


def _train(bench: Workbench, settings: Settings, seed: int, checkpoints: Checkpoints) -> None:
    log.info("%s on %s", settings.in_use(), bench.hardware()["device"])
    train, dev = (bench.labelled(settings, split) for split in ("train", "dev"))
    objective = bench.classification(settings, seed, train, dev)
    trainer = bench.trainer(objective, settings, seed, f"{settings.name} seed {seed}")
    progress = trainer.fit(checkpoints)
    scores = {s: predict(trainer, bench.documents(settings, s)) for s in bench.gold.scored_splits}
    if not bench.accelerator.is_main_process:
        return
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
        seed,
        scores,
        selected={"epoch": progress.best_epoch},
        curve=progress.curve,
        cost=cost,
        model_fingerprint=(bench.weights(settings) / "fingerprint").read_text(),
    )
