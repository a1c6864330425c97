"""The job that fine-tunes one setting with one seed."""

import logging

import torch

from longdoc.inputs.cache import load_tokens
from longdoc.inputs.tokenizing import TextEncoder
from longdoc.models.classifier import Problem, build_classifier
from longdoc.models.pretrained import load_transformer
from longdoc.scoring.gold import Gold
from longdoc.scoring.record import write_run
from longdoc.study.project import Project
from longdoc.study.settings import backbone_slug
from longdoc.training import device
from longdoc.training.classification import Classification, Labelled, predict
from longdoc.training.loop import Trainer

log = logging.getLogger(__name__)


def fine_tune(project: Project, corpus: str, run: str, seed: str) -> None:
    paths, hardware = project.paths, project.config.hardware
    settings, gold = project.runs[corpus, run], Gold(project, corpus)
    backbone = backbone_slug(settings.backbone)
    accelerator = device.start_accelerator(hardware.precision)
    log.info("%s on %s", settings.in_use(), device.device_name(accelerator.device))

    torch.manual_seed(int(seed))
    transformer = load_transformer(paths.backbone(backbone), settings)
    problem = Problem(gold.task, gold.labels, TextEncoder(paths.tokenizer(backbone)).vocabulary)
    model = build_classifier(transformer, settings, problem)
    documents = {split: load_tokens(paths.tokens(corpus, backbone), split) for split in gold.counts}
    train, dev = (Labelled(documents[split], gold.matrix(split)) for split in ("train", "dev"))

    budget = hardware.token_budget or device.default_token_budget(
        accelerator.device, transformer.config
    )
    title = f"{corpus} {run} seed {seed}"
    objective = Classification(model, train, dev)
    trainer = Trainer(objective, settings, int(seed), accelerator, budget, title)
    progress = trainer.fit()

    scores = {split: predict(trainer, documents[split]) for split in gold.scored_splits}
    cost = {
        "device": device.device_name(accelerator.device),
        "processes": accelerator.num_processes,
        "precision": {"no": "fp32"}.get(accelerator.mixed_precision, accelerator.mixed_precision),
        "train_seconds": progress.train_seconds + progress.dev_seconds,
        "train_docs_per_s": len(objective) * len(progress.curve) / progress.train_seconds,
        "predict_docs_per_s": len(dev.gold) * len(progress.curve) / progress.dev_seconds,
        "peak_memory_bytes": device.peak_memory_bytes(accelerator.device),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    write_run(
        gold,
        settings,
        int(seed),
        scores,
        selected={"epoch": progress.best_epoch},
        curve=progress.curve,
        cost=cost,
        model_fingerprint=(paths.backbone(backbone) / "fingerprint").read_text(),
    )
