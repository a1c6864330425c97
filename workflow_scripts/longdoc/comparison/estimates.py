"""What each kind of step costs on a corpus, before this machine's speed is applied."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from longdoc.comparison.corpus import CorpusFacts
from longdoc.comparison.speed import Cost
from longdoc.comparison.variants import backbone_config
from longdoc.errors import LongdocError
from longdoc.methods.interface import CorpusSize
from longdoc.methods.ngram.views import fitting_seconds
from longdoc.methods.settings import Settings
from longdoc.study import costs
from longdoc.study.paths import Paths
from longdoc.study.run_lock import progress_of
from longdoc.study.runs import CURVE_LENGTHS, CURVE_SHARES, MOST_DOCUMENTS_IN_CURVE, read_run
from longdoc.study.targets import CORPUS

_NEURAL = "transformers"
_START_SECONDS = 40  # Snakemake, the tokenizer, and importing torch
_CHARACTERS_TOKENIZED_PER_SECOND = 1e6
_CHARACTERS_PER_SECOND = 1e6  # for a method with no estimate of its own
_CROSS_VALIDATION_FITS = 4  # five folds, each on four fifths
_REFIT_SHARE = 0.6  # of a fit on as many documents, since nothing is tuned


def _shape(backbone: str) -> costs.Shape:
    with suppress(LongdocError):  # the run itself will report it
        config = backbone_config(backbone)
        return costs.shape_of(config)
    return costs.BASE_SHAPE


@dataclass(frozen=True)
class Estimates:
    corpus: CorpusFacts
    paths: Paths
    cores: int
    on_gpu: bool

    def _record(self, settings: Settings, seed: int) -> dict[str, Any] | None:
        file = self.paths.metrics(CORPUS, settings.name, seed)
        return read_run(file) if file.exists() else None

    def _flops(self, settings: Settings, tapt: bool = False) -> float:
        count = costs.run_flops if self.on_gpu else costs.cpu_flops
        return count(settings, self.corpus.size, _shape(settings.backbone), tapt)

    def _scoring_seconds(self) -> float:
        """Return the seconds to store and score one run's predictions."""
        return 0.2 + 4e-7 * self.corpus.documents * self.corpus.labels

    def run(self, settings: Settings, seed: int, with_tapt: bool = False) -> Cost:
        size = self.corpus.training_set
        if settings.kind.combines:
            return Cost(1 + 5 * len(settings.members) * self._scoring_seconds(), kind="combining")
        if not settings.kind.neural:
            seconds = settings.kind.fit_seconds(settings, size, self.cores)
            seconds = seconds or 1 + size.characters / _CHARACTERS_PER_SECOND
            return Cost(seconds + self._scoring_seconds(), kind=settings.method)
        characters = self.corpus.documents * self.corpus.characters
        seconds = _START_SECONDS + characters / _CHARACTERS_TOKENIZED_PER_SECOND / self.cores
        flops = self._flops(settings) * self._share_left(settings, seed)
        flops += self._flops(settings.pretraining(), tapt=True) if with_tapt else 0
        return Cost(seconds, flops, _NEURAL)

    def _share_left(self, settings: Settings, seed: int) -> float:
        """Return the share of a run that is left: under 1 if it was stopped with a checkpoint."""
        record = self.paths.metrics(CORPUS, settings.name, seed)
        saved = sorted(self.paths.unfinished(record).glob("step-*.safetensors"))
        if not saved or not progress_of(self.paths, record):
            return 1
        steps = settings.epochs * -(-self.corpus.size.train // settings.batch_size)
        return max(1 - int(saved[-1].stem.removeprefix("step-")) / steps, 0.05)

    def cross_validation(self, settings: Settings) -> Cost:
        run = self.run(settings, 1)
        return replace(run, seconds=_CROSS_VALIDATION_FITS * run.seconds)

    def refit(self, settings: Settings, seed: int) -> Cost:
        growth = self.corpus.documents / self.corpus.size.train
        if settings.kind.combines:
            members = [each for each in settings.members if each.kind.can_refit]
            seconds = sum(self.refit(each, seed).seconds for each in members)
            return Cost(_START_SECONDS / 2 + seconds, kind="refitting")
        if not settings.kind.neural:
            run = self.run(settings, seed)
            return replace(run, seconds=_REFIT_SHARE * growth * run.seconds)
        record = self._record(settings, seed) or {}
        epochs = record.get("selected", {}).get("epoch", settings.epochs)
        flops = growth * self._flops(settings) * epochs / settings.epochs
        return Cost(_START_SECONDS, flops, _NEURAL)

    def curve(self, name: str) -> Cost:
        seconds = _length_curve_seconds if name == "length" else _learning_curve_seconds
        return Cost(seconds(self.corpus.training_set, self.cores), kind="curve")

    def page(self, runs: int) -> Cost:
        """Return the cost of choosing and exporting a model, and of writing the page."""
        reading = 6e-8 * self.corpus.documents * self.corpus.characters
        return Cost(1 + reading + (2 * runs + 2) * self._scoring_seconds(), kind="page")

    def files(self, runs: int) -> Cost:
        """Return the cost of writing the tables and figures."""
        return Cost(6 + 2 * runs * self._scoring_seconds(), kind="page")

    def examples(self, needs_torch: bool) -> Cost:
        return Cost(1 + _START_SECONDS * needs_torch, kind="examples")


def _length_curve_seconds(size: CorpusSize, cores: int) -> float:
    documents, each = (
        min(size.documents, MOST_DOCUMENTS_IN_CURVE),
        size.characters // size.documents,
    )
    read = [each, *(5 * tokens for tokens in CURVE_LENGTHS if 5 * tokens < 2 * each)]
    sizes = (replace(size, documents=documents, characters=documents * min(n, each)) for n in read)
    return sum(fitting_seconds(part, cores, "quick") for part in sizes)


def _learning_curve_seconds(size: CorpusSize, cores: int) -> float:
    return (1 + len(CURVE_SHARES)) * fitting_seconds(size, cores, "quick")
