"""Linear models on several views of a document's words and characters, combined by stacking."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from longdoc.host import granted_cores
from longdoc.method import CorpusSize, Method, Setting, Split
from longdoc.saved import WEIGHTS


class Ngram(Method):
    defaults = {"effort": "full"}
    setting_rules = {
        "effort": Setting(Literal["full", "quick"], "`quick` fits fewer views of each document.")
    }
    is_seeded = False
    can_refit = True

    @classmethod
    def fit_seconds(cls, settings: Mapping[str, Any], size: CorpusSize, cores: int) -> float:
        per_character = (3e-7 + 2e-8 * size.labels) / (3 if settings["effort"] == "quick" else 1)
        return 0.3 + size.characters * per_character

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        from longdoc.classical.stack import Stack

        self.stack = Stack(self.task, self.settings["effort"])
        self._out_of_fold = self.stack.fit(train.texts, train.gold, train.groups, granted_cores())
        self._dev = dev

    def held_out_scores(self) -> dict[str, np.ndarray]:
        return {"train": self._out_of_fold, "dev": self.scores(self._dev.texts)}

    def refit(self, documents: Split, seed: int) -> None:
        self.stack.refit(documents.texts, documents.gold, granted_cores())

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self.stack.scores(texts)

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        save_file(self.stack.arrays, folder / WEIGHTS)

    def load(self, folder: Path) -> None:
        from safetensors.numpy import load_file

        from longdoc.classical.stack import Stack

        self.stack = Stack(self.task, self.settings["effort"])
        self.stack.arrays = load_file(folder / WEIGHTS)
