"""The input files of runs, tables and figures, and which of them exist or can be made."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from longdoc.errors import LongdocError
from longdoc.methods.settings import Settings, backbone_slug
from longdoc.study.canaries import Canaries
from longdoc.study.catalog import CORPORA, SOURCES
from longdoc.study.project import Project
from longdoc.study.targets import TABLES_AND_FIGURES


class Needs:
    def __init__(self, project: Project) -> None:
        self.project, self.paths = project, project.paths
        # Looked up once, so that the plan does not change while downloads arrive.
        self.missing = {source: project.raw.missing(source) for source in SOURCES}

    @cached_property
    def canaries(self) -> Canaries:
        return Canaries(self.project)

    def has_raw(self, corpus: str) -> bool:
        if path := self.project.options(corpus).path:
            return path.startswith("hf:") or Path(path).expanduser().exists()
        return not self.missing[CORPORA[corpus].source]

    def prepared_from(self, corpus: str) -> dict[str, Any]:
        try:
            return json.loads(self.paths.manifest(corpus).read_bytes())["origin"]
        except (OSError, ValueError, KeyError):
            return {}

    def is_prepared_without_raw(self, corpus: str) -> bool:
        """Return whether the corpus is prepared as asked, and its raw files are gone."""
        options = self.project.options(corpus).model_dump(exclude_defaults=True)
        return not self.has_raw(corpus) and self.prepared_from(corpus).get("options") == options

    def obtainable(self, corpus: str) -> bool:
        if corpus not in CORPORA:
            return True  # a user's missing file is an error, not a reason to skip the corpus
        missing = self.missing[CORPORA[corpus].source]
        can_fetch = self.project.config.download and all(file.url for file in missing)
        return not missing or can_fetch or self.is_prepared_without_raw(corpus)

    def to_prepare(self, corpus: str) -> list[Path]:
        project, info = self.project, self.project.catalog[corpus]
        if not self.obtainable(corpus):
            raise LongdocError(
                f"the raw files of {corpus} are missing. {self.how_to_add(info.source)}"
            )
        inputs = list(project.raw.paths(info.source).values()) if info.source else []
        if info.chosen_by_length:
            if project.counts_words():
                raise LongdocError(
                    f"the documents of {corpus} are chosen by their length in tokens. Set "
                    "`length_tokenizer` to a model, such as bert."
                )
            inputs.append(self.paths.tokenizer(project.length_tokenizer))
        return inputs

    def facts(self, corpus: str) -> list[Path]:
        lengths = self.paths.lengths(corpus, self.project.length_tokenizer)
        return [self.paths.description(corpus), self.paths.gold(corpus), lengths]

    def to_start(self, corpus: str, settings: Settings) -> list[Path]:
        """Return the files that a job needs to train with these settings."""
        paths, method = self.paths, settings.kind
        if not method.has_backbone:
            return [paths.manifest(corpus), *self.facts(corpus)]
        backbone = backbone_slug(settings.backbone)
        if not method.neural:
            fetched = paths.tokenizer(backbone), paths.backbone(backbone), paths.pooling(backbone)
            return [paths.manifest(corpus), *self.facts(corpus), *fetched]
        inputs = [paths.tokenizer(backbone), paths.tokens(corpus, backbone), *self.facts(corpus)]
        if method.reads_sentences:
            inputs.append(paths.sentence_tokens(corpus, backbone))
        if settings.tapt:
            return [*inputs, paths.tapt_model(corpus, settings.pretraining().name)]
        return [*inputs, paths.backbone(backbone)]

    def to_time(self, corpus: str, timing: str) -> list[Path]:
        timed = (settings.changed(tapt=False) for settings in self.project.timings[corpus, timing])
        return list(dict.fromkeys(file for s in timed for file in self.to_start(corpus, s)))

    def available(self, corpus: str, files: Iterable[Path]) -> list[Path]:
        """Return those of a corpus's files that exist, or that this invocation may make."""
        if self.obtainable(corpus) and not self.project.config.partial:
            return list(files)
        return [file for file in files if file.exists()]

    def _affordable(self, records: Iterable[Path]) -> list[Path]:
        return [record for record in records if self.project.allows(record) or record.exists()]

    @cached_property
    def _planned_corpora(self) -> set[str]:
        arms = self.project.arms_of(self.project.selected)
        return {arm.corpus for arm in arms if self.project.planned_metrics(arm)}

    def _if_planned(self, corpus: str, files: list[Path]) -> list[Path]:
        """Return the available files, or only existing ones if the budget skips this corpus."""
        if self.project.planned is None or corpus in self._planned_corpora:
            return self.available(corpus, files)
        return [file for file in files if file.exists()]

    def results_of(self, studies: list[str]) -> list[Path]:
        project, files = self.project, []
        for corpus in project.corpora_of(studies):
            files += self._if_planned(corpus, self.facts(corpus))
        for arm in project.arms_of(studies):
            planned = project.planned_metrics(arm)
            records = [file for file in project.metrics_of(arm) if file in planned or file.exists()]
            files += self.available(arm.corpus, records)
        return list(dict.fromkeys(files))

    def to_show(self, name: str) -> list[Path]:
        """Return the result files that a table or figure is made from."""
        project, studies = self.project, self.project.studies_behind(name)
        needs: tuple[str, ...] = ("facts",) if name == "lengths" else ("runs",)
        needs = TABLES_AND_FIGURES[name].needs if name in TABLES_AND_FIGURES else needs
        files = self.results_of(studies) if "runs" in needs else []
        timings = [project.timing(study)[0] for study in studies if "speed" in needs]
        adapted = [arm for arm in project.arms_of(studies) if "tapt" in needs and arm.settings.tapt]
        for corpus in project.corpora_of(studies) if needs else []:
            facts = self.facts(corpus)
            if "subtokens" in needs:
                facts.append(self.paths.lengths(corpus, project.subtoken_tokenizer))
            measured = [self.paths.speed(*timing) for timing in timings if timing[0] == corpus]
            runs = (arm.settings.pretraining().name for arm in adapted if arm.corpus == corpus)
            measured += [self.paths.tapt(corpus, run) for run in runs]
            if "masked_lm" in needs:
                measured.append(self.paths.masked_lm(corpus, project.subtoken_tokenizer))
            files += self._if_planned(corpus, facts) + self.available(
                corpus, self._affordable(measured)
            )
        return list(dict.fromkeys(files))

    def left_out(self, studies: list[str]) -> list[str]:
        """Return a message for each source whose absence leaves runs out."""
        sources = {
            CORPORA[arm.corpus].source: None
            for arm in self.project.arms_of(studies)
            if not self.obtainable(arm.corpus)
            and not all(file.exists() for file in self.project.metrics_of(arm))
        }
        return [f"left out: every run on {source}. {self.how_to_add(source)}" for source in sources]

    def how_to_add(self, source: str) -> str:
        by_hand = [f for f in self.missing[source] if not (f.url and self.project.config.download)]
        advice = (
            "`download` is off."
            if all(file.url for file in by_hand)
            else "It needs your own PhysioNet credentials, and is never downloaded."
        )
        names = ", ".join(file.name for file in by_hand)
        return f"{advice} To add it, put {names} in {self.project.raw.data_dir / source}."
