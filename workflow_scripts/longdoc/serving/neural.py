"""Scores texts with a saved transformer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from longdoc.inputs.reading import Reading
from longdoc.inputs.sentences import rank_all
from longdoc.inputs.tokenizing import TextEncoder
from longdoc.models.classifier import Problem, build_classifier
from longdoc.models.encoder import set_token_budget
from longdoc.models.saved import WEIGHTS
from longdoc.study.catalog import Task
from longdoc.study.methods import METHODS
from longdoc.study.settings import Settings
from longdoc.training.batching import slice_batch
from longdoc.training.device import bound_kernel_caches, default_token_budget


class NeuralScorer:
    def __init__(self, folder: Path, settings: Settings, task: Task, labels: list[str]) -> None:
        bound_kernel_caches()
        self.text_encoder = TextEncoder(folder / "tokenizer.json")
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        transformer = transformers.AutoModel.from_config(config, trust_remote_code=False)
        problem = Problem(task, labels, self.text_encoder.vocabulary)
        self.model = build_classifier(transformer, settings, problem)
        self.model.load_state_dict(load_file(folder / WEIGHTS))
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.model.to(device).eval()
        self.budget = default_token_budget(device, config)
        set_token_budget(self.model, self.budget)

    def _read(self, texts: Sequence[str]) -> list[Reading]:
        documents, settings = self.text_encoder.encode(texts), self.model.settings
        if METHODS[settings.method].reads_sentences:
            long = [i for i, d in enumerate(documents) if len(d.tokens) > settings.max_length - 2]
            chosen = [texts[index] for index in long]
            found = self.text_encoder.encode_sentences(chosen, rank_all(chosen)) if long else []
            for index, fields in zip(long, found, strict=True):
                documents[index] = replace(documents[index], **fields)  # type: ignore[arg-type]
        return [self.model.read(document) for document in documents]

    def stops_early(self, text: str) -> bool:
        """Whether the model reads only the start of this text."""
        settings = self.model.settings
        from_start = not METHODS[settings.method].reads_sentences and settings.split == "even"
        return from_start and self._read([text])[0].cut

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        readings = self._read(texts)
        scores = np.zeros((len(texts), len(self.model.problem.labels)), np.float32)
        for part in slice_batch([reading.size for reading in readings], self.budget):
            scores[part] = self.model.scores([readings[index] for index in part]).cpu().numpy()
        return scores, [reading.cut for reading in readings]
