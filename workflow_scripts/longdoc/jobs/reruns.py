"""Decides what is rerun.

Snakemake reruns a job when an input is newer than its output, so each decision here is a list of
inputs. `Needs` says what a job reads, and this module says which of it counts:

- A finished costly job has no inputs. Only changed data reruns it, by moving its results aside.
- A finished ensemble has none either, until one of its members is deleted or trained again.
- A cheap job also depends on its source code, and on a stamp: a file that is rewritten when
  something changes that has no file time, such as the config.
"""

import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longdoc.base.files import file_digest, short_hash, write_text
from longdoc.errors import LongdocError
from longdoc.jobs.needs import Needs
from longdoc.methods.settings import Settings, plain_masked_lm
from longdoc.study.backbones import check_same_weights
from longdoc.study.canaries import Canaries
from longdoc.study.corpus import origin_of
from longdoc.study.exported import is_whole
from longdoc.study.runs import can_be_refitted, changed_members, current_refit

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[1]


def source_files(*patterns: str) -> list[Path]:
    """As inputs, so that editing them reruns a cheap rule."""
    found = (file for pattern in patterns for file in _PACKAGE.glob(pattern))
    return sorted(file for file in found if file.is_file())


@dataclass(frozen=True)
class Scheduler:
    """What `Reruns` asks of Snakemake, which the jobs' environments do not have."""

    is_main_process: bool
    # Has a corpus prepared first, if that is due, and then asks for the inputs again.
    wait_for_corpus: Callable[[str], object]
    # Marks inputs that must exist, and whose times do not count.
    ancient: Callable[[list[Path]], list[Any]]
    # None unless this process submits to SLURM. A job's own Snakemake waits for no canary.
    canaries: Callable[[], Canaries | None]


class Reruns:
    """The inputs of the rules whose jobs may or may not be due."""

    def __init__(self, needs: Needs, scheduler: Scheduler) -> None:
        self.needs, self.scheduler = needs, scheduler
        self.project, self.paths = needs.project, needs.paths
        self._checked_backbones: set[str] = set()
        self._outdated: set[Path] = set()

    def preparation(self, corpus: str) -> list[Path]:
        if self.needs.is_prepared_without_raw(corpus):
            return []
        # A user's files are watched by the stamp alone: a brace in a name would be a wildcard.
        inputs = [
            *self.needs.to_prepare(corpus),
            *source_files("readers/*.py", "papers/corpora/*.py", "jobs/prepare.py"),
        ]
        earlier = self.needs.prepared_from(corpus) if self.scheduler.is_main_process else {}
        named = earlier.get("named", [])
        if earlier and earlier != (now := origin_of(self.project, corpus, named)):
            inputs.append(self._stamp(f"prepare-{corpus}", [earlier, now], renew=True))
        return inputs

    def description(self, corpus: str) -> list[Path]:
        paths = self.paths
        return self._unless_copied(corpus, paths.description(corpus), paths.manifest(corpus))

    def lengths(self, corpus: str, backbone: str) -> list[Path]:
        paths, counts_words = self.paths, self.project.counts_words(backbone)
        source = paths.manifest(corpus) if counts_words else paths.tokens(corpus, backbone)
        return self._unless_copied(corpus, paths.lengths(corpus, backbone), source)

    def training(self, corpus: str, run: str, seed: str) -> list[Path]:
        settings = self.project.runs[corpus, run]
        self._check_backbone(settings)
        if self._is_finished(corpus, self.paths.metrics(corpus, run, seed)):
            return []
        if not settings.kind.neural:
            return self.needs.to_start(corpus, settings)
        self._check_planned(self.paths.metrics(corpus, run, seed))
        return self.needs.to_start(corpus, settings) + self._canaries([settings])

    def combination(self, corpus: str, run: str, seed: str) -> list[Path]:
        settings, record = self.project.runs[corpus, run], self.paths.metrics(corpus, run, seed)
        members = self.project.member_metrics(corpus, settings, int(seed))
        inputs = [*members, *self.needs.facts(corpus)]
        if not self._is_finished(corpus, record):
            return inputs
        can_be_made = self.needs.available(corpus, inputs) == inputs
        can_be_made &= self.project.allows_members(corpus, settings, int(seed))
        is_due = can_be_made and not self.project.config.partial
        if not (is_due and (changed := changed_members(self.paths, corpus, record))):
            return []
        if self.scheduler.is_main_process and record not in self._outdated:
            self._outdated.add(record)
            names = " and ".join(changed)
            log.warning("%s will be combined again, since %s changed.", record.parent, names)
        # A member that was copied in may be older than the ensemble.
        return [*inputs, self._stamp(f"combine-{corpus}-{run}-{seed}", changed, renew=True)]

    def tapt(self, corpus: str, run: str) -> list[Path]:
        settings = self.project.pretrainings[corpus, run]
        self._check_backbone(settings)
        inputs, canaries = self.needs.to_start(corpus, settings), self._canaries([settings], True)
        if not self._is_finished(corpus, self.paths.tapt(corpus, run)):
            self._check_planned(self.paths.tapt(corpus, run))
            return inputs + canaries
        if self.paths.tapt_model(corpus, run).exists():
            return []
        # The record was kept and the weights were not. Only a run that needs them repeats TAPT.
        return self.scheduler.ancient((inputs if self.needs.obtainable(corpus) else []) + canaries)

    def masked_lm(self, corpus: str, backbone: str) -> list[Path]:
        settings = plain_masked_lm(self.project.backbones[backbone])
        self._check_backbone(settings)
        if self._is_finished(corpus, self.paths.masked_lm(corpus, backbone)):
            return []
        self._check_planned(self.paths.masked_lm(corpus, backbone))
        return self.needs.to_start(corpus, settings) + self._canaries([settings], True)

    def speed(self, corpus: str, timing: str) -> list[Path]:
        if self._is_finished(corpus, self.paths.speed(corpus, timing)):
            return []
        self._check_planned(self.paths.speed(corpus, timing))
        timed = self.project.timings[corpus, timing]
        return self.needs.to_time(corpus, timing) + self._canaries(timed)

    def recommendation(self, results: list[Path]) -> list[Path]:
        """`model/` is no output, since Snakemake would delete it before there is a new one."""
        return self.report("recommendation", results, is_due=not is_whole(self.paths))

    def report(self, name: str, results: list[Path], is_due: bool = False) -> list[Path]:
        """The results, the code that shows them, and a stamp that notices any other change."""
        config = self.project.config.model_dump(
            exclude={"data_dir", "results_dir", "hardware", "cluster"}
        )
        listed = [str(file.relative_to(self.paths.root)) for file in results]
        stamp = self._stamp(name, [json.dumps(config), listed], renew=is_due)
        return [
            *results,
            stamp,
            *source_files("report/**/*", "stats/*.py"),
        ]

    def _check_planned(self, record: Path) -> None:
        """A file that is asked for by name is held to the budget too."""
        if not self.project.allows(record):
            raise LongdocError(
                f"{record} is not in the plan for a budget of {self.project.config.budget:g} GPU "
                "hours. Raise `budget` or leave it out. `longdoc plan` shows what it buys."
            )

    def _check_backbone(self, settings: Settings) -> None:
        is_due = settings.kind.neural and settings.backbone not in self._checked_backbones
        if is_due and self.scheduler.is_main_process:
            check_same_weights(self.paths, settings.backbone)
            self._checked_backbones.add(settings.backbone)

    def _is_finished(self, corpus: str, output: Path) -> bool:
        """Preparing a corpus may move `output` aside, so that goes first."""
        if not output.exists():
            return False
        if self.needs.has_raw(corpus):
            self.scheduler.wait_for_corpus(corpus)
        return True

    def _unless_copied(self, corpus: str, output: Path, source: Path) -> list[Path]:
        """A file under `runs/` needs no source on a machine that does not have the corpus."""
        has_corpus = self.needs.has_raw(corpus) or self.paths.manifest(corpus).exists()
        return [source] if has_corpus or not output.exists() else []

    def _canaries(self, settings: Iterable[Settings], tapt: bool = False) -> list[Path]:
        if not (canaries := self.scheduler.canaries()):
            return []
        return sorted({self.paths.canary(canaries.of(each, tapt).name) for each in settings})

    def _stamp(self, name: str, content: object, renew: bool = False) -> Path:
        # Snakemake lists a folder once, and would miss a stamp that was added to it later.
        path, text = self.paths.state / "stamps" / f"{name}.d" / "stamp", short_hash(content)
        may_write = self.scheduler.is_main_process
        if not path.exists() or (may_write and (renew or path.read_text() != text)):
            write_text(path, text)
        return path


class RefitReruns(Reruns):
    def refit(self, corpus: str, run: str, seed: str) -> list[Path]:
        settings, record = self.project.runs[corpus, run], self.paths.refit(corpus, run, seed)
        if not can_be_refitted(settings.kind):
            raise LongdocError(f"longdoc cannot refit the plug-in method '{settings.method}'.")
        self._check_backbone(settings)
        exists = self._is_finished(corpus, record)
        if exists and current_refit(self.paths, corpus, run, seed):
            return []
        inputs = [self.paths.metrics(corpus, run, seed), *self.needs.to_start(corpus, settings)]
        if exists:
            inputs.append(self._stamp(f"refit-{corpus}-{run}-{seed}", None, renew=True))
        if settings.kind.neural:
            self._check_planned(record)
            inputs += self._canaries([settings])
        return inputs

    def finished_refits(self) -> list[Path]:
        """A stamp that notices them. As inputs, stale ones would be trained again unasked."""
        records = sorted(self.paths.root.glob("runs/*/*/seed*/refit/refit.json"))
        return [self._stamp("refits", list(map(file_digest, records)))] if records else []
