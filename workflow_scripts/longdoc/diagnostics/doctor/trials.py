"""Trials run inside the jobs' environments. Each has only some libraries, so imports are late."""

from importlib import import_module
from pathlib import Path
from typing import Any

from longdoc.errors import LongdocError
from longdoc.methods.settings import Settings
from longdoc.study.project import Project
from longdoc.study.schema import Config

_TOKENS = 96  # few enough for a login node's processor


def imports(modules: list[str]) -> None:
    for module in modules:
        import_module(module)


def sentences() -> None:
    from longdoc.neural.tokenizer import rank_sentences

    rank_sentences("The court met. It found for the applicant.")


def fetch(config: str, backbone: str, parts: list[str]) -> None:
    from longdoc.jobs import fetch as backbones

    project = Project(Config.model_validate_json(config))
    for part in parts:
        getattr(backbones, f"fetch_{part}")(project, backbone)


def step(
    tokenizer: str, weights: str | None, uses: list[tuple[dict[str, Any], bool]], precision: str
) -> str | None:
    """Tokenize a sentence, and take a step in each of the uses. Return the device's name."""
    from longdoc.neural.tokenizer import TextEncoder

    encoder = TextEncoder(Path(tokenizer))
    encoder.encode(["The court met."])
    if weights is None:
        return None
    from longdoc.jobs.neural.synthetic import SyntheticRun, release_memory, take_steps
    from longdoc.neural import device

    accelerator = device.start_accelerator(precision)
    for given, tapt in uses:
        settings = Settings.of(**given).changed(batch_size=2)
        run = SyntheticRun(settings, Path(weights), _TOKENS, tapt=tapt, ragged=True)
        trainer = run.trainer(accelerator)
        rows = trainer.model.encoder.transformer.config.vocab_size
        if encoder.vocabulary.size > rows:
            raise LongdocError(
                f"its tokenizer has {encoder.vocabulary.size:,} tokens, and its weights only "
                f"{rows:,}. The two are not of one model."
            )
        take_steps(trainer, 1)
        del trainer
        release_memory(accelerator)
    return device.device_name(accelerator.device)
