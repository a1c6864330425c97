"""Linear models on several views of a document's words and characters, combined by stacking."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from longdoc.methods.interface import CorpusSize, Method, Setting, Split
from longdoc.methods.ngram.views import choose_views, fitting_seconds


class Ngram(Method):
    defaults = {"effort": "full"}
    setting_rules = {
        "effort": Setting(Literal["full", "quick"], "`quick` reads single words only.")
    }
    is_seeded = False
    can_refit = holds_out_train = tunes_threshold = True

    @classmethod
    def fit_seconds(cls, settings: Mapping[str, Any], size: CorpusSize, cores: int) -> float:
        return fitting_seconds(size, cores, settings["effort"])

    def fit(self, train: Split, dev: Split, seed: int) -> None:
        from longdoc.methods.ngram.stack import Stack

        size = CorpusSize(len(train.gold), sum(map(len, train.texts)), len(self.label_names))
        views = choose_views(self.task, size, self.settings["effort"])
        self.stack, self._held_out = Stack.fit(self.task, views, train, dev)

    def held_out_scores(self) -> dict[str, np.ndarray]:
        return self._held_out

    def training_record(self) -> dict[str, Any]:
        names = (model.view.name for model in self.stack.models)
        weights = dict(zip(names, self.stack.stacker.weights.tolist(), strict=True))
        parameters = sum(model.weights.size for model in self.stack.models)
        return {"selected": {"weights": weights}, "curve": [], "cost": {"parameters": parameters}}

    def refit(self, documents: Split, seed: int) -> None:
        self.stack.refit(documents)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self.stack.scores(texts)

    def save(self, folder: Path) -> None:
        from longdoc.methods.ngram.stack import save_stack

        save_stack(self.stack, folder)

    def load(self, folder: Path) -> None:
        from longdoc.methods.ngram.stack import load_stack

        self.stack = load_stack(folder, self.task)
