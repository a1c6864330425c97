"""The exported model, and the predictions that describe it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longdoc.files import read_record
from longdoc.report.comparison.wording import counted, scored_documents
from longdoc.report.recommendation import FORMAT
from longdoc.report.results import Results
from longdoc.scoring.gold import Gold
from longdoc.scoring.held_out import held_out_scores, judging_splits
from longdoc.scoring.metrics import decide, micro_f1
from longdoc.scoring.record import read_scores
from longdoc.study.catalog import Task
from longdoc.study.refits import current_refit


@dataclass(frozen=True)
class ExportedModel:
    name: str
    run: str
    seed: int
    reason: str
    splits: list[str]  # that it was trained on
    documents: int
    is_refitted: bool


@dataclass(frozen=True)
class Predictions:
    """On documents that the model which made them was not trained on."""

    task: Task
    truth: np.ndarray
    scores: np.ndarray
    groups: np.ndarray
    lengths: np.ndarray  # in tokens
    counts: dict[str, int]  # of each split's documents, in the order of the rows
    source: str  # a sentence: which model made them, and on which documents
    is_exported_model: bool

    @cached_property
    def predicted(self) -> np.ndarray:
        return decide(self.scores, self.task)

    @cached_property
    def true_counts(self) -> np.ndarray:
        return self.truth.sum(0)

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.true_counts + self.predicted.sum(0)

    @cached_property
    def label_f1(self) -> np.ndarray:
        return 2 * (self.truth & self.predicted).sum(0) / np.maximum(self._totals, 1)

    @property
    def micro_f1(self) -> float:
        return micro_f1(self.truth, self.predicted)

    @property
    def macro_f1(self) -> float:
        """Over the labels that are true or predicted at least once."""
        return float(self.label_f1.sum() / max(np.count_nonzero(self._totals), 1))


def exported_model(results: Results) -> ExportedModel | None:
    """None before the first export, and once its run has been set aside or deleted."""
    paths = results.project.paths
    if not paths.recommendation.exists():
        return None
    choice = read_record(paths.recommendation, FORMAT)
    if not paths.metrics(choice["corpus"], choice["run"], choice["seed"]).exists():
        return None
    return ExportedModel(
        name=choice["setting"],
        run=choice["run"],
        seed=choice["seed"],
        reason=choice["reason"].removeprefix(f"Use {choice['setting']}. "),
        splits=choice.get("trained_on", ["train"]),
        documents=choice.get("documents", results.gold(choice["corpus"]).counts["train"]),
        is_refitted=choice.get("refitted", False),
    )


def _scores_and_source(gold: Gold, model: ExportedModel) -> tuple[dict[str, np.ndarray], str, bool]:
    paths, run, labels = gold.project.paths, (gold.corpus, model.run, model.seed), len(gold.labels)
    on_test = f"on {counted(gold.counts['test'], 'test document')}"
    if model.is_refitted and "test" not in model.splits and current_refit(paths, *run):
        scores = {"test": read_scores(paths.refit(*run), "test", labels)}
        return scores, f"From the exported, refitted model, {on_test}.", True
    scores = {"test": read_scores(paths.metrics(*run), "test", labels)}
    if "test" not in gold.named_splits:
        held_out = held_out_scores(paths, *run, labels)
        if "train" in (splits := judging_splits(gold, [held_out])):
            scores |= {split: held_out[split] for split in splits}
    if not model.is_refitted and len(scores) == 1:
        return scores, f"From the exported model, {on_test}.", True
    maker = "the run before refitting" if model.is_refitted else "the exported model's run"
    documents = scored_documents({split: len(part) for split, part in scores.items()})
    return scores, f"From {maker}, trained on the training set, on {documents}.", False


def describing_predictions(gold: Gold, model: ExportedModel) -> Predictions:
    """The exported model's own on a test set that the user named.

    Otherwise its run's on the test set, pooled on a small corpus with the held-out ones.
    """
    scores, source, is_exported_model = _scores_and_source(gold, model)
    return Predictions(
        task=gold.task,
        truth=np.concatenate([gold.matrix(split) for split in scores]),
        scores=np.concatenate(list(scores.values())),
        groups=np.concatenate([gold.groups(split) for split in scores]),
        lengths=np.concatenate([gold.lengths(split) for split in scores]),
        counts={split: len(part) for split, part in scores.items()},
        source=source,
        is_exported_model=is_exported_model,
    )
