"""A frozen sentence encoder over the whole document, and a linear SVM for each label."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.base.formats import WEIGHTS_FILE
from longdoc.base.install import NEURAL, require
from longdoc.methods.interface import ComparisonFacts, CorpusSize, Method, Setting, Split
from longdoc.methods.neural import _RULES

if TYPE_CHECKING:
    from longdoc.methods.ngram.view_models import Svms

_ENCODER = "encoder"
_COST = 1.0
_PIECES_ON_A_CPU, _CHARACTERS_IN_PIECE = 6, 1100
_SECONDS_TO_START, _SECONDS_A_PIECE = 15, 0.12  # with MiniLM, on one core


class Embed(Method):
    defaults = {"backbone": "sentence-transformers/all-MiniLM-L6-v2", "pieces": None}
    setting_rules = {
        "backbone": _RULES["backbone"],
        "pieces": Setting(
            int | None,
            "The most pieces to embed, spread evenly over a document; `null` for all.",
            ge=1,
        ),
    }
    is_seeded = False
    has_backbone = can_refit = holds_out_train = tunes_threshold = True
    _cache: Path | None = None

    @classmethod
    def suggested_settings(cls, situation: ComparisonFacts) -> dict[str, Any]:
        settings: dict[str, Any] = {"pieces": None if situation.on_gpu else _PIECES_ON_A_CPU}
        return settings | {"backbone": situation.sentence_encoder}

    @classmethod
    def fit_seconds(cls, settings: Mapping[str, Any], size: CorpusSize, cores: int) -> float:
        """Estimate it with dev and test, which are scored too, as two fifths more."""
        pieces = 0.5 + size.characters / size.documents / _CHARACTERS_IN_PIECE
        pieces = 1.4 * size.documents * min(pieces, settings["pieces"] or pieces)
        return _SECONDS_TO_START + _SECONDS_A_PIECE * pieces / cores**0.9

    def use_folders(self, backbone: Path | None, cache: Path) -> None:
        self._cache = cache
        if backbone:
            self._open(backbone)

    def _open(self, weights: Path) -> None:
        require("`embed`", *NEURAL)
        from longdoc.neural.sentence_encoder import SentenceEncoder

        self.encoder = SentenceEncoder(weights, self.settings["backbone"], self.settings["pieces"])

    def _vectors(self, texts: Sequence[str]) -> np.ndarray:
        vectors = self.encoder.cached_vectors(texts, self._cache)
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)

    def _fit_svms(self, texts: Sequence[str], svms: "Svms") -> np.ndarray:
        """Set the weights, with the bias last, and return the held-out margins."""
        vectors = self._vectors(texts)
        mean = vectors.mean(0)
        # A corpus's documents lie close together, so they are centred and spread out.
        scale = 1 / (np.linalg.norm(vectors - mean, axis=1).mean() + 1e-6)
        rows = (vectors - mean) * scale
        solved = (
            block.solve(lambda each: rows @ (rows.T @ each), _COST) for block in svms.blocks(256)
        )
        coefficients, bias, held_out = map(np.hstack, zip(*solved, strict=True))
        weights = scale * rows.T @ coefficients
        self.weights = np.vstack([weights, bias - mean @ weights]).astype(np.float32)
        return held_out

    def _margins(self, texts: Sequence[str]) -> np.ndarray:
        from longdoc.methods.ngram.stack import for_all_labels

        return for_all_labels(
            self._vectors(texts) @ self.weights[:-1] + self.weights[-1], self.task
        )

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        from longdoc.methods.ngram.stack import fit_stacker, folded_svms

        svms = folded_svms(self.task, train, dev)
        margins = [self._fit_svms(train.texts, svms)], [self._margins(dev.texts)]
        self.stacker, self._held_out = fit_stacker(self.task, svms, *margins, train, dev)

    def held_out_scores(self) -> dict[str, np.ndarray]:
        return self._held_out

    def refit(self, documents: Split, seed: int) -> None:
        from longdoc.methods.ngram.stack import unfolded_svms

        self._fit_svms(documents.texts, unfolded_svms(self.task, documents.gold))

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return np.zeros((0, len(self.label_names)), np.float32)
        return self.stacker.scores([self._margins(texts)], self.task == "multilabel")

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        self.encoder.save(folder / _ENCODER)
        save_file({"svms": self.weights, **vars(self.stacker)}, folder / WEIGHTS_FILE)

    def load(self, folder: Path) -> None:
        from safetensors.numpy import load_file

        from longdoc.methods.ngram.stack import Stacker

        self._open(folder / _ENCODER / "model")
        arrays = load_file(folder / WEIGHTS_FILE)
        self.weights, self.stacker = arrays.pop("svms"), Stacker(**arrays)
