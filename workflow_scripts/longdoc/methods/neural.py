"""`longdoc.NeuralMethod`: fine-tuning, batching, resuming and saving, for any way of reading."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from longdoc.base.formats import WEIGHTS_FILE
from longdoc.base.install import NEURAL, require
from longdoc.errors import LongdocError
from longdoc.methods import neural_settings
from longdoc.methods.interface import ComparisonFacts, Method, Split
from longdoc.neural.objectives import Classification, Labelled
from longdoc.neural.tokens import ModelInput, Tokenized, Vocabulary

if TYPE_CHECKING:
    from torch import Tensor

    from longdoc.neural.checkpoints import Checkpoints
    from longdoc.neural.loop import Trainer
    from longdoc.neural.objectives import Objective

Tokenize = Callable[[str], np.ndarray]


@dataclass(frozen=True)
class TrainingContext:
    """What a job has prepared for `fit`."""

    tokenizer: Path
    weights: Path
    tokens_of: Callable[[str], Sequence[Tokenized]]  # by the split's name
    trainer_for: Callable[["Objective"], "Trainer"]
    checkpoints: "Checkpoints | None" = None


class NeuralMethod(Method):
    """A fine-tuned transformer. Write `build`, `read` and `encode`, and longdoc does the rest.

    An instance also has `vocabulary`, and `network`: a torch module with the backbone as
    `network.encoder`, and the number of logits to give as `network.outputs`.
    """

    network: Any
    vocabulary: Vocabulary

    @abstractmethod
    def build(self, network: Any) -> None:
        """Add the method's own layers, as attributes of `network`."""

    @abstractmethod
    def read(self, document: Tokenized, rng: np.random.Generator | None = None) -> ModelInput:
        """Return the token sequences to encode. `rng` is given in training only."""

    @abstractmethod
    def encode(self, inputs: list[ModelInput]) -> "Tensor":
        """Return the logits, as (documents, network.outputs)."""

    # The rest is not public.

    neural = True
    shared_defaults = neural_settings.DEFAULTS
    setting_rules = neural_settings.RULES
    tapt_method: ClassVar[str] = "truncate"  # the method whose attention its TAPT uses
    backbone_copies: ClassVar[int] = 1
    reads_past_positions: ClassVar[bool] = False  # whether `max_length` may exceed its backbone's
    context: TrainingContext

    @classmethod
    def ignored_settings(cls, settings: Mapping[str, Any]) -> set[str]:
        return set() if settings["tapt"] else set(neural_settings.OF_TAPT)

    @classmethod
    def suggested_settings(cls, situation: ComparisonFacts) -> dict[str, Any]:
        own = cls.defaults.keys() - {"backbone", *neural_settings.OF_TAPT}
        suggested = neural_settings.suggested(situation)
        return {key: value for key, value in suggested.items() if key not in own}

    @classmethod
    def tokens_read(cls, settings: Mapping[str, Any], length: float) -> float:
        return min(length, settings.get("max_length", length))

    @classmethod
    def tokens_scored(cls, settings: Mapping[str, Any], length: float) -> float:
        """Return the tokens encoded to predict for a document of that length."""
        return cls.tokens_read(settings, length)

    @classmethod
    def tokens_attended(cls, settings: Mapping[str, Any], length: float) -> float:
        """Return how many tokens each token's attention is computed over."""
        return min(length, settings.get("segment_length", settings.get("max_length", length)))

    @classmethod
    def longest_document(cls, settings: Mapping[str, Any]) -> int:
        """Return the document length at which to test the method's memory use."""
        return settings.get("max_length", neural_settings.LONG_DOCUMENT)

    def convert_backbone(self, transformer: Any, for_tapt: bool = False) -> Any:
        return transformer

    def objective(self, train: Labelled, dev: Labelled, tokenize: Tokenize) -> Classification:
        """Return the training objective. Called once, so take training-set statistics here."""
        return Classification(self.network, train, dev)

    def require_positions(self, setting: str) -> None:
        length, limit = self.settings[setting], self.network.encoder.max_length
        if length > limit:
            raise LongdocError(
                f"{setting} is {length}, but backbone '{self.settings['backbone']}' reads at most "
                f"{limit} tokens at once. Lower it, or use the method `longformer`."
            )

    def standard_head(self) -> Any:
        from longdoc.neural.network import build_head

        network, settings = self.network, self.settings
        return build_head(network.encoder, settings["head"], network.outputs, settings["dropout"])

    def assemble(self, transformer: Any, vocabulary: Vocabulary) -> Any:
        from longdoc.neural.network import Network

        shape = self.task, len(self.label_names), self.settings["label_loss"]
        self.vocabulary = vocabulary
        self.network = Network(self.convert_backbone(transformer), *shape, self.read, self.encode)
        self.build(self.network)
        return self.network

    def masked_lm(self, weights: Path) -> Any:
        from longdoc.neural.masked_lm import MaskedLM
        from longdoc.neural.pretrained import load_transformer

        transformer = self.convert_backbone(load_transformer(weights, self.settings), for_tapt=True)
        return MaskedLM(
            transformer, load_transformer(weights, self.settings, "AutoModelForMaskedLM")
        )

    def _use_tokenizer(self, file: Path) -> None:
        from longdoc.neural.tokenizer import TextEncoder

        self._tokenizer_file, self._text_encoder = file, TextEncoder(file)

    def start_training(self, train: Labelled, dev: Labelled, seed: int) -> "Trainer":
        import torch

        from longdoc.neural.pretrained import load_transformer

        self._use_tokenizer(self.context.tokenizer)
        torch.manual_seed(seed)
        transformer = load_transformer(self.context.weights, self.settings)
        # Again, so that a head starts the same whatever loading had to draw at random.
        torch.manual_seed(seed)
        self.assemble(transformer, self._text_encoder.vocabulary)
        objective = self.objective(train, dev, lambda t: self._text_encoder.encode([t])[0].tokens)
        self.trainer = self.context.trainer_for(objective)
        return self.trainer

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        from longdoc.neural.epoch_scores import keep_epoch_scores

        self._sizes, checkpoints = (len(train.gold), len(dev.gold)), self.context.checkpoints
        tokenized = [Labelled(self.context.tokens_of(s.name), s.gold) for s in (train, dev)]
        keep = None
        if checkpoints:
            keep = partial(keep_epoch_scores, checkpoints.folder, task=self.task)
        self.start_training(tokenized[0], tokenized[1], seed).fit(checkpoints, keep)

    def training_record(self) -> dict[str, Any]:
        progress = self.trainer.progress
        trained, scored = (size * len(progress.curve) for size in self._sizes)
        cost = {
            "train_seconds": progress.train_seconds + progress.dev_seconds,
            "train_docs_per_s": trained / progress.train_seconds,
            "predict_docs_per_s": scored / progress.dev_seconds,
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
        }
        return {"selected": {"epoch": progress.best_epoch}, "curve": progress.curve, "cost": cost}

    def save(self, folder: Path) -> None:
        from safetensors.torch import save_file

        config = self.network.encoder.transformer.config.to_dict()
        config.pop("_name_or_path", None)
        (folder / "config.json").write_text(json.dumps(config, indent=1))
        weights = self.network.state_dict().items()
        save_file(
            {name: value.cpu().contiguous() for name, value in weights}, folder / WEIGHTS_FILE
        )
        for name in (self._tokenizer_file.name, "vocabulary.json"):
            shutil.copyfile(self._tokenizer_file.with_name(name), folder / name)

    def load(self, folder: Path) -> None:
        require(f"the model in {folder}", *NEURAL, *("spacy",) * self.reads_sentences)
        import torch
        import transformers
        from safetensors.torch import load_file

        from longdoc.neural.device import bound_kernel_caches, default_token_budget
        from longdoc.neural.encoder import set_token_budget

        bound_kernel_caches()
        self._use_tokenizer(folder / "tokenizer.json")
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        transformer = transformers.AutoModel.from_config(config, trust_remote_code=False)
        network = self.assemble(transformer, self._text_encoder.vocabulary)
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        set_token_budget(network.to(device), default_token_budget(device, config))

    def _inputs(self, texts: Sequence[str]) -> list[ModelInput]:
        documents = self._text_encoder.encode(texts)
        if self.reads_sentences:
            from longdoc.neural.sentences import rank_all

            room = self.settings["max_length"] - 2
            long = [index for index, each in enumerate(documents) if len(each.tokens) > room]
            chosen = [texts[index] for index in long]
            encoded = self._text_encoder.encode_sentences(chosen, rank_all(chosen)) if long else []
            for index, fields in zip(long, encoded, strict=True):
                documents[index] = replace(documents[index], **fields)  # type: ignore[arg-type]
        return [self.read(document, None) for document in documents]

    def is_truncated(self, text: str) -> bool:
        return self._inputs([text])[0].truncated

    def scores_and_truncation(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        import torch

        from longdoc.neural.batching import slice_batch

        inputs, network = self._inputs(texts), self.network.eval()
        scores = np.zeros((len(texts), network.labels), np.float32)
        with torch.no_grad():
            for part in slice_batch([each.size for each in inputs], network.encoder.token_budget):
                scores[part] = network.scores([inputs[index] for index in part]).cpu().numpy()
        return scores, [each.truncated for each in inputs]

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self.scores_and_truncation(texts)[0]
