"""The job that refits a neural run: from its backbone, for the epochs that the run chose."""

from dataclasses import replace
from functools import partial

import numpy as np

from longdoc.files import remove
from longdoc.jobs.refit import write_refit
from longdoc.jobs.training_job import TrainingJob
from longdoc.plugins import blaming
from longdoc.scoring.record import read_run
from longdoc.study import refits
from longdoc.study.project import Project
from longdoc.study.settings import Settings
from longdoc.training.checkpoints import Checkpoints
from longdoc.training.classification import Labelled
from longdoc.training.prediction import predict
from longdoc.training.refitting import RefitTrainer


def refit_neural(project: Project, corpus: str, run: str, seed: int | str) -> None:
    job, settings, paths = TrainingJob(project, corpus), project.runs[corpus, run], project.paths
    record = paths.refit(corpus, run, seed)
    if job.accelerator.is_main_process and not refits.current_refit(paths, corpus, run, seed):
        remove(record)
    with job.claimed(record, refits.source_digest(paths, corpus, run, seed)) as checkpoints:
        if checkpoints:
            with blaming(settings.method):
                _train(job, settings, int(seed), checkpoints)


def _train(job: TrainingJob, settings: Settings, seed: int, checkpoints: Checkpoints) -> None:
    gold, title = job.gold, f"{settings.name} seed {seed} refit"
    splits = refits.splits_to_train_on(gold.project.paths, gold.corpus)
    epochs = read_run(job.paths.metrics(gold.corpus, settings.name, seed))["selected"]["epoch"]
    documents = Labelled(
        [document for split in splits for document in job.documents(settings, split)],
        np.concatenate([gold.matrix(split) for split in splits]),
    )
    method = job.method(settings, seed, title)
    build = partial(RefitTrainer, epochs=epochs, run_documents=gold.counts["train"])
    trainer_for = partial(job.trainer, settings=settings, seed=seed, title=title, build=build)
    method.context = replace(method.context, trainer_for=trainer_for)
    trainer = method.start_training(documents, Labelled([], documents.gold[:0]), seed)
    seconds = trainer.fit(checkpoints).train_seconds
    scores = None if "test" in splits else predict(trainer, job.documents(settings, "test"))
    if job.accelerator.is_main_process:
        write_refit(gold, settings, seed, method, scores, seconds=seconds, epochs=epochs)
