"""What the report opens with: what was run, what it cost, and each study's answer in words."""

from collections import defaultdict
from dataclasses import dataclass

from longdoc.report.differences import Difference, differences
from longdoc.report.results import METRIC_NAMES, Results, backbones_of, span
from longdoc.report.rows import chosen_on_dev
from longdoc.scoring.record import device_seconds
from longdoc.study.project import Project

_MOST_NAMED = 4


@dataclass(frozen=True)
class Answer:
    study: str
    title: str
    sentences: list[str]  # one for each corpus that has results


def own_studies(project: Project) -> list[str]:
    """Those that the papers' claims do not already speak for."""
    studies = project.config.studies
    return [name for name in project.selected if studies[name].baseline or not studies[name].paper]


def _duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.1f} minutes" if seconds >= 60 else f"{seconds:.1f} seconds"


def what_was_run(results: Results) -> str:
    project = results.project
    arms = project.arms_of(project.selected)
    every = {path for arm in arms for path in project.metrics_of(arm)}
    finished = {path for arm in arms for path in results.finished(arm)}
    planned = finished | {path for arm in arms for path in project.planned_metrics(arm)}
    sentences = [f"{len(finished):,} of {len(planned):,} runs have finished"]
    if done := [arm for arm in arms if results.finished(arm)]:
        corpora = dict.fromkeys(results.title(arm.corpus) for arm in done)
        seeds = span([len(results.finished(arm)) for arm in done])
        sentences[0] += f", on {'; '.join(corpora)}"
        sentences.append(f"Seeds per setting: {seeds}")
    if backbones := backbones_of(done):
        sentences.append(f"Backbone: {backbones}")
    if skipped := len(every - planned):
        sentences.append(f"The budget leaves out {skipped:,} more runs")
    return ". ".join(sentences) + "."


def what_it_cost(results: Results) -> str:
    """A run or a TAPT that several studies share counts once, as does an ensemble's member."""
    project = results.project
    arms = [arm for arm in project.arms_of(project.selected) if not arm.settings.members]
    paths = {path: arm.corpus for arm in arms for path in results.finished(arm)}
    adapted = (arm for arm in arms if arm.settings.tapt)
    tapt = {project.paths.tapt(a.corpus, a.settings.pretraining().name): a.corpus for a in adapted}
    seconds: dict[str, float] = defaultdict(float)
    for path, corpus in (paths | tapt).items():
        if record := results.measurement(corpus, path):
            seconds[record["cost"]["device"]] += device_seconds(record)
    spent = ", ".join(f"{_duration(total)} on {device}" for device, total in seconds.items())
    counted = ", TAPT included" * any(path.exists() for path in tapt)
    text = f"Training took {spent}{counted}." if spent else "Nothing has been spent."
    budget = project.config.budget
    return f"{text} The budget is {budget:,g} GPU hours." if budget else text


def _outcomes(found: list[Difference]) -> str:
    words = {"better": "clearly better", "worse": "clearly worse", "": "no clear difference"}
    names = defaultdict(list)
    for each in found:
        untested = "not run" if each.estimate is None else "too few seeds to tell"
        names[words[each.mark] if each.interval else untested].append(each.arm.label)
    order = [*words.values(), "too few seeds to tell", "not run"]
    parts = (
        f"{kind} ({', '.join(rows) if len(rows) <= _MOST_NAMED else f'{len(rows)} settings'})"
        for kind in order
        if (rows := names[kind])
    )
    return ", ".join(parts) + "."


def answer(results: Results, study: str) -> Answer:
    declared, found = results.project.config.studies[study], differences(results, study)
    rows = [a for a in chosen_on_dev(results, results.project.arms[study]) if results.finished(a)]
    sentences = []
    for corpus in dict.fromkeys(arm.corpus for arm in rows):
        best = results.best_on_dev([arm for arm in rows if arm.corpus == corpus])
        metric, split = results.headline(corpus), results.comparison_split(corpus)
        score = 100 * results.values(best, split, metric).mean()
        text = (
            f"{results.title(corpus)}: {best.label} is best on the dev set. "
            f"{METRIC_NAMES[metric]} on the {split} set: {score:.1f}%."
        )
        if here := [each for each in found if each.arm.corpus == corpus]:
            text += f" Compared with {declared.baseline or 'it'}: {_outcomes(here)}"
        sentences.append(text)
    return Answer(study, declared.title or study, sentences)
