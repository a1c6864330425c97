"""The finished runs of a project, read from `runs/`."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from longdoc.errors import LongdocError
from longdoc.methods.code_digest import mixed_seeds
from longdoc.methods.settings import backbone_identity, split_revision
from longdoc.stats.intervals import MatchCounts
from longdoc.stats.metrics import decide
from longdoc.study.corpus import Gold
from longdoc.study.grid import Arm
from longdoc.study.project import Project, load_over_defaults
from longdoc.study.runs import device_seconds, read_run, read_scores
from longdoc.study.schema import Config

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "micro_auc": "Micro AUC",
    "macro_auc": "Macro AUC",
    "p_at_5": "P@5",
}
ESTIMATED_LENGTHS = "Tokens are estimated from a count of words and punctuation marks."


def span(values: list[int]) -> str:
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def backbones_of(arms: list[Arm]) -> str:
    neural = (arm.settings for arm in arms if arm.settings.kind.neural)
    return ", ".join(dict.fromkeys(backbone_identity(settings.backbone) for settings in neural))


class Results:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._gold: dict[str, Gold] = {}
        self._records: dict[Path, dict[str, Any]] = {}

    def has(self, corpus: str, tokenizer: str | None = None) -> bool:
        paths = self.project.paths
        lengths = paths.lengths(corpus, tokenizer or self.project.length_tokenizer)
        return paths.description(corpus).exists() and lengths.exists()

    def is_papers_corpus(self, corpus: str, tokenizer: str = "", option: str = "") -> bool:
        """Return whether a corpus has the paper's counts and `tokenizer` is `option`'s default."""
        if option:
            name, _ = split_revision(self.project.backbones[tokenizer])
            if name != Config.model_fields[option].default:
                return False
        return self.has(corpus) and bool(self.gold(corpus).description["audit"]["as_published"])

    @cached_property
    def _papers_runs(self) -> set[tuple[str, str, str, str]]:
        """The default config's runs, in which the authors' own TAPT models may replace ours."""
        theirs = {
            corpus: {base: model for base, model in models.items() if model.startswith("xdai/")}
            for corpus, models in self.project.config.tapt_models.items()
        }
        papers = load_over_defaults([], {"tapt_models": theirs})
        return {(a.study, a.corpus, a.label, a.settings.name) for a in papers.arms_of(papers.arms)}

    def is_papers_run(self, arm: Arm) -> bool:
        """Return whether an arm has the paper's settings and data, at any backbone revision."""
        backbone, _ = split_revision(str(arm.settings.get("backbone")))
        unpinned = arm.settings.changed(backbone=backbone)
        place = (arm.study, arm.corpus, arm.label, unpinned.name)
        return self.is_papers_corpus(arm.corpus) and place in self._papers_runs

    def comparison_split(self, corpus: str) -> str:
        """Return the test split to compare on: `test_unseen` where the published one leaks."""
        return "test_unseen" if "test_unseen" in self.project.catalog[corpus].splits else "test"

    def corpora_feeding(self, target: str) -> list[str]:
        return self.project.corpora_of(self.project.studies_behind(target))

    def gold(self, corpus: str) -> Gold:
        if corpus not in self._gold:
            self._gold[corpus] = Gold(self.project, corpus)
        return self._gold[corpus]

    def title(self, corpus: str) -> str:
        return self.project.catalog[corpus].title

    def headline(self, corpus: str) -> str:
        """Return the papers' main metric for this corpus's kind of task."""
        return "micro_f1" if self.task(corpus) == "multilabel" else "accuracy"

    def task(self, corpus: str) -> str:
        return (
            self.gold(corpus).task
            if self.has(corpus)
            else self.project.catalog[corpus].task or "multilabel"
        )

    def finished(self, arm: Arm) -> list[Path]:
        return [path for path in self.project.metrics_of(arm) if path.exists()]

    def records(self, arm: Arm) -> list[dict[str, Any]]:
        return [self._record(arm.corpus, path) for path in self.finished(arm)]

    def _record(self, corpus: str, path: Path) -> dict[str, Any]:
        if path not in self._records:
            record = self._records[path] = read_run(path)
            if (
                self.has(corpus)
                and record["data_digest"] != self.gold(corpus).description["digest"]
            ):
                raise LongdocError(
                    f"{path} was trained on other data than the rest of {corpus}. "
                    "Move its folder out of runs/ to retrain it."
                )
        return self._records[path]

    def measurement(self, corpus: str, path: Path) -> dict[str, Any]:
        """Return the record at `path`, or an empty one if it has not been written."""
        return self._record(corpus, path) if path.exists() else {}

    def best_on_dev(self, arms: list[Arm]) -> Arm:
        def quality(arm: Arm) -> float:
            values = self.values(arm, "dev", "micro_f1")
            return values.mean() if len(values) else -1

        return max(arms, key=quality)

    def values(self, arm: Arm, split: str, metric: str) -> np.ndarray:
        """Return a metric's value for each finished seed, as fractions."""
        per_seed = (record["metrics"].get(split, {}).get(metric) for record in self.records(arm))
        return np.array([value for value in per_seed if value is not None])

    def training_seconds(self, arm: Arm) -> float:
        """Return the mean device time to train one seed."""
        return float(np.mean([device_seconds(record) for record in self.records(arm)]))

    def basis(self, arms: list[Arm]) -> str:
        """Describe the backbones, the amount of data and the seeds behind these results."""
        done = [arm for arm in arms if self.finished(arm) and self.has(arm.corpus)]
        if not done:
            return "Nothing has been run yet."
        parts = [f"Backbone: {backbones}."] if (backbones := backbones_of(done)) else []
        parts.append(self.sizes(list(dict.fromkeys(arm.corpus for arm in done))))
        parts.append(f"Seeds: {span([len(self.finished(arm)) for arm in done])}.")
        return " ".join([*parts, *self.mixed_code_warnings(done)])

    def mixed_code_warnings(self, arms: list[Arm]) -> list[str]:
        """Return warnings about the arms whose seeds were run by different code."""
        affected: dict[str, list[str]] = {}
        for arm in arms:
            if fact := mixed_seeds(self.records(arm)):
                affected.setdefault(fact, []).append(f"{arm.label} on {self.title(arm.corpus)}")
        warnings = [f"Warning: for {'; '.join(names)}, {fact}." for fact, names in affected.items()]
        advice = "Delete the older seeds' folders under runs/ to repeat them."
        return [*warnings, advice] if warnings else []

    def sizes(self, corpora: list[str]) -> str:
        def size(corpus: str) -> str:
            counts = self.gold(corpus).counts
            return "/".join(f"{counts[split]:,}" for split in ("train", "dev", "test"))

        listed = "; ".join(f"{self.title(c)} {size(c)}" for c in corpora if self.has(c))
        return f"Train/dev/test documents: {listed or 'none prepared'}."


def match_counts(results: Results, arm: Arm, split: str) -> MatchCounts:
    gold = results.gold(arm.corpus)
    seeds = tuple(record["seed"] for record in results.records(arm))
    scores = (read_scores(path, split, len(gold.labels)) for path in results.finished(arm))
    predictions = (decide(part, gold.task) for part in scores)
    return MatchCounts.of(seeds, gold.matrix(split), predictions, gold.groups(split))
