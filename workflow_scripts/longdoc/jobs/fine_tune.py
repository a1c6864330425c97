"""The job that fine-tunes any neural method, with one seed."""

import logging

from longdoc.jobs.fit import keep_model, split_of
from longdoc.jobs.training_job import TrainingJob
from longdoc.plugins import blaming
from longdoc.scoring.code_digest import code_digest
from longdoc.scoring.record import write_run
from longdoc.study.project import Project
from longdoc.study.settings import Settings
from longdoc.training.checkpoints import Checkpoints
from longdoc.training.epoch_scores import delete_epoch_scores, untuned_scores
from longdoc.training.prediction import predict

log = logging.getLogger(__name__)


def fine_tune(project: Project, corpus: str, run: str, seed: str) -> None:
    job, settings = TrainingJob(project, corpus), project.runs[corpus, run]
    with job.claimed(project.paths.metrics(corpus, run, seed)) as checkpoints:
        if checkpoints:
            with blaming(settings.method):
                _train(job, settings, int(seed), checkpoints)


def _train(job: TrainingJob, settings: Settings, seed: int, checkpoints: Checkpoints) -> None:
    log.info("%s on %s", settings.in_use(), job.hardware()["device"])
    gold = job.gold
    code_digest(settings.kind)  # kept, in case the code is edited during the run
    method = job.method(settings, seed, f"{settings.name} seed {seed}", checkpoints)
    dev = split_of(gold, "dev")
    method.fit(split_of(gold, "train"), dev, seed)
    scores = {s: predict(method.trainer, job.documents(settings, s)) for s in gold.scored_splits}
    if not job.accelerator.is_main_process:
        return
    keep_model(gold, method, settings, seed)
    record = method.training_record()
    record["cost"] |= job.hardware()
    fingerprint = (job.weights(settings) / "fingerprint").read_text()
    held_out, epochs = {"dev": scores["dev"]}, len(record["curve"])
    if settings.keep_epoch == "best" and epochs > 1:
        held_out = untuned_scores(checkpoints.folder, epochs, dev, gold.task)
    write_run(gold, settings, seed, scores, held_out, **record, model_fingerprint=fingerprint)
    delete_epoch_scores(checkpoints.folder)
