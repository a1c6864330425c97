"""The job that fine-tunes one setting with one seed."""

import json
import logging
import shutil

from safetensors.torch import save_file

from longdoc.models.classifier import Classifier
from longdoc.models.saved import WEIGHTS, saving
from longdoc.scoring.record import write_run
from longdoc.study.project import Project
from longdoc.study.settings import Settings, backbone_slug
from longdoc.training.checkpoints import Checkpoints
from longdoc.training.classification import predict
from longdoc.training.workbench import Workbench

log = logging.getLogger(__name__)


def fine_tune(project: Project, corpus: str, run: str, seed: str) -> None:
    bench = Workbench(project, corpus)
    with bench.claimed(project.paths.metrics(corpus, run, seed)) as checkpoints:
        if checkpoints:
            _train(bench, project.runs[corpus, run], int(seed), checkpoints)


def _keep(bench: Workbench, model: Classifier, seed: int) -> None:
    settings, gold = model.settings, bench.gold
    folder = bench.paths.run_model(gold.corpus, settings.name, seed)
    with saving(folder, settings, gold.task, gold.labels) as scratch:
        config = model.encoder.transformer.config.to_dict()
        config.pop("_name_or_path", None)
        (scratch / "config.json").write_text(json.dumps(config, indent=1))
        save_file(
            {k: v.cpu().contiguous() for k, v in model.state_dict().items()}, scratch / WEIGHTS
        )
        for file in bench.paths.tokenizer(backbone_slug(settings.backbone)).parent.glob("*.json"):
            shutil.copyfile(file, scratch / file.name)


def _train(bench: Workbench, settings: Settings, seed: int, checkpoints: Checkpoints) -> None:
    log.info("%s on %s", settings.in_use(), bench.hardware()["device"])
    train, dev = (bench.labelled(settings, split) for split in ("train", "dev"))
    objective = bench.classification(settings, seed, train, dev)
    trainer = bench.trainer(objective, settings, seed, f"{settings.name} seed {seed}")
    progress = trainer.fit(checkpoints)
    scores = {s: predict(trainer, bench.documents(settings, s)) for s in bench.gold.scored_splits}
    if not bench.accelerator.is_main_process:
        return
    if bench.project.config.keep_weights:
        _keep(bench, trainer.model, seed)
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
