"""What the jobs on a device share: the corpus, the accelerator, and the trainer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object

from longdoc.cluster.claim import claim
from longdoc.cluster.slurm import seconds_left
from longdoc.inputs.cache import load_tokens
from longdoc.inputs.tokenizing import TextEncoder
from longdoc.inputs.tokens import Tokenized
from longdoc.methods.neural import NeuralMethod, TrainingContext
from longdoc.scoring.gold import Gold
from longdoc.study.project import Project
from longdoc.study.settings import Settings, backbone_slug
from longdoc.training import device
from longdoc.training.checkpoints import Checkpoints
from longdoc.training.classification import Labelled
from longdoc.training.loop import Trainer
from longdoc.training.objective import Objective


class TrainingJob:
    def __init__(self, project: Project, corpus: str) -> None:
        self.project, self.paths, self.corpus = project, project.paths, corpus
        self.gold = Gold(project, corpus)
        self.accelerator = device.start_accelerator(project.config.hardware.precision)

    @contextmanager
    def claimed(self, record: Path, digest: str | None = None) -> Iterator[Checkpoints | None]:
        """The run's checkpoints, or None if another process has finished it.

        Those made with another `digest`, by default the data's, are not used.
        """
        digest = digest or self.gold.description["digest"]
        is_first = self.accelerator.is_main_process
        with claim(self.paths, record, digest) if is_first else nullcontext():
            every = 60 * self.project.config.hardware.checkpoint_minutes
            finished = gather_object([record.exists()])[0]
            yield (
                None
                if finished
                else Checkpoints(self.paths.unfinished(record), digest, every, seconds_left())
            )

    def text_encoder(self, settings: Settings) -> TextEncoder:
        return TextEncoder(self.paths.tokenizer(backbone_slug(settings.backbone)))

    def documents(self, settings: Settings, split: str) -> list[Tokenized]:
        names = self.corpus, backbone_slug(settings.backbone)
        with_sentences = settings.kind.reads_sentences
        sentences = self.paths.sentence_tokens(*names) if with_sentences else None
        return load_tokens(self.paths.tokens(*names), split, sentences)

    def labelled(self, settings: Settings, split: str) -> Labelled:
        return Labelled(self.documents(settings, split), self.gold.matrix(split))

    def weights(self, settings: Settings) -> Path:
        """The folder that a run starts from."""
        if settings.tapt:
            return self.paths.tapt_model(self.corpus, settings.pretraining().name)
        return self.paths.backbone(backbone_slug(settings.backbone))

    def method(
        self, settings: Settings, seed: int, title: str, checkpoints: Checkpoints | None = None
    ) -> NeuralMethod:
        method = settings.new_method(self.gold.task, self.gold.labels)
        assert isinstance(method, NeuralMethod)
        method.context = TrainingContext(
            self.paths.tokenizer(backbone_slug(settings.backbone)),
            self.weights(settings),
            tokens_of=partial(self.documents, settings),
            trainer_for=partial(self.trainer, settings=settings, seed=seed, title=title),
            checkpoints=checkpoints,
        )
        return method

    def trainer(
        self,
        objective: Objective,
        settings: Settings,
        seed: int,
        title: str,
        build: Callable[..., Trainer] = Trainer,
    ) -> Trainer:
        budget = self.project.config.hardware.token_budget or device.default_token_budget(
            self.accelerator.device, objective.model.encoder.transformer.config
        )
        title = f"{self.corpus} {title}"
        return build(objective, settings, seed, self.accelerator, budget, title)

    def hardware(self) -> dict[str, Any]:
        return {
            "device": device.device_name(self.accelerator.device),
            "processes": self.accelerator.num_processes,
            "threads": torch.get_num_threads(),
            "precision": device.precision_of(self.accelerator),
            "peak_memory_bytes": device.peak_memory_bytes(self.accelerator.device),
        }
