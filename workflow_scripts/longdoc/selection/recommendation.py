"""Recommends the best method on held-out predictions, or a cheaper one within the margin of it."""

import copy
from pathlib import Path

from longdoc.errors import LongdocError
from longdoc.selection.judging import Judged, judged, majority_warning
from longdoc.stats.intervals import ends, paired_difference
from longdoc.study import exported
from longdoc.study.grid import Arm
from longdoc.study.project import Project
from longdoc.study.results import METRIC_NAMES, Results
from longdoc.study.runs import current_refit

_FEW_DOCUMENTS = 100
# Macro-F1 varies more by chance, since rare labels count in full.
_MACRO_MARGINS = 2
# Quality is not traded for a saving of under half the time, or of mere seconds.
_AS_CHEAP_TIMES, _AS_CHEAP_SECONDS = 2, 60


def _within(scores: dict[Arm, float], margin: float) -> list[Arm]:
    """Return the arms whose score is within `margin` points of the best."""
    # Not a significance test, in which few seeds or documents would hide a large lead.
    best = max(scores.values())
    return [arm for arm, score in scores.items() if round(100 * (best - score), 9) <= margin]


def _close_on_macro_f1(judging: Judged, close: list[Arm], margin: float) -> list[Arm]:
    """Return the arms in `close` whose macro-F1 is also near the best of them."""
    return _within({arm: judging.quality[arm].macro_f1 for arm in close}, _MACRO_MARGINS * margin)


def _best_of_the_cheapest(results: Results, judging: Judged, arms: list[Arm]) -> Arm:
    seconds = {arm: results.training_seconds(arm) for arm in arms}
    limit = max(_AS_CHEAP_TIMES * min(seconds.values()), _AS_CHEAP_SECONDS)
    cheap = [arm for arm in arms if seconds[arm] < limit]
    return max(cheap, key=lambda arm: judging.quality[arm].micro_f1)


def _comparison(
    results: Results, judging: Judged, close: list[Arm], chosen: Arm, metric: str
) -> str:
    """Return the reason's text after the chosen arm's score. `close` are within the margin."""
    quality, margin = judging.quality, results.project.config.margin
    best = max(quality, key=lambda arm: quality[arm].micro_f1)
    cheapest, points = next(iter(quality)), f"{margin:g} point(s)"
    if chosen != best:
        lead = paired_difference([(quality[best].counts, quality[chosen].counts)])
        text = (
            f". The best is {best.label}, with {quality[best].micro_f1:.1%}, but its lead is "
            f"within {points} (95% interval {100 * lead.low:+.1f} to {100 * lead.high:+.1f})"
        )
        saving = results.training_seconds(best) / results.training_seconds(chosen)
        text += f", and it takes {saving:,.1f} times as long to train." if saving > 1 else "."
    elif chosen == cheapest:
        text = ", the best, and it is also the cheapest to train."
    elif chosen == close[0]:
        text = f", the best, and every cheaper method is over {points} behind."
    else:
        text = ", the best."
    leader = max(close, key=lambda arm: quality[arm].macro_f1)
    keeping_up = _close_on_macro_f1(judging, close, margin)
    for cheaper in (arm for arm in close[: close.index(chosen)] if arm not in keeping_up):
        text += (
            f" {cheaper.label} is cheaper and within {points} in {metric}, but over "
            f"{_MACRO_MARGINS * margin:g} behind {leader.label} in macro F1, where rare labels "
            f"count in full: {quality[cheaper].macro_f1:.1%} against "
            f"{quality[leader].macro_f1:.1%}."
        )
    return text


def _caveats(judging: Judged) -> list[str]:
    caveats = []
    if judging.is_dev_harder:
        caveats.append(
            "Cross-validation on the training set scored clearly higher than your dev set, so "
            "the dev set alone counts."
        )
    if tuned := [arm.label for arm, quality in judging.quality.items() if not quality.is_untuned]:
        caveats.append(
            f"There are no untuned predictions for {', '.join(tuned)}, so the ordinary dev "
            "scores count, which tuning may have raised."
        )
    if judging.documents < _FEW_DOCUMENTS:
        caveats.append(
            f"With only {judging.documents} documents, the order of close methods is uncertain."
        )
    return caveats


def recommend(results: Results, study: str) -> tuple[Arm, str]:
    """Return the recommended arm, and the reason in plain words."""
    arms = [arm for arm in results.project.arms[study] if results.finished(arm)]
    if not arms:
        raise LongdocError(f"no run of {study} has finished, so there is nothing to recommend.")
    arms.sort(key=results.training_seconds)
    judging, margin = judged(results, arms), results.project.config.margin
    quality = judging.quality
    close = _within({arm: quality[arm].micro_f1 for arm in arms}, margin)
    chosen = _best_of_the_cheapest(results, judging, _close_on_macro_f1(judging, close, margin))
    metric = METRIC_NAMES[results.headline(chosen.corpus)].replace("M", "m").replace("A", "a")
    reason = f"Use {chosen.label}. Its {metric} {judging.basis} is {quality[chosen].micro_f1:.1%}"
    reason += f" (95% interval {ends(quality[chosen].interval)})"
    if len(arms) == 1:
        sentences = [f"{reason}. No other method was run."]
    else:
        sentences = [
            reason + _comparison(results, judging, close, chosen, metric),
            *_caveats(judging),
        ]
    warnings = [majority_warning(results, chosen, judging), *results.mixed_code_warnings(arms)]
    return chosen, " ".join(filter(None, [*sentences, *warnings]))


def _runs(results: Results, arm: Arm) -> dict[int, Path]:
    """Return each finished seed's folder, the best on the dev set first."""
    records = sorted(results.records(arm), key=lambda r: -r["metrics"]["dev"]["micro_f1"])
    paths = results.project.paths
    return {r["seed"]: paths.run(arm.corpus, arm.settings.name, r["seed"]) for r in records}


def _best_seed_with_model(results: Results, arm: Arm) -> int | None:
    paths = results.project.paths
    for seed, run in _runs(results, arm).items():
        has_own = exported.model_of(paths, run / "metrics.json")
        if has_own or current_refit(paths, arm.corpus, arm.settings.name, seed):
            return seed
    return None


def choose(project: Project) -> tuple[Arm, int, str]:
    """Return the arm, seed and reason to export, from the runs whose model still exists."""
    study = project.config.recommend
    assert study
    exported.record_earlier_export(project.paths)
    results = Results(project)
    arm, reason = recommend(results, study)
    best_seed, best_run = next(iter(_runs(results, arm).items()))
    retrain = f"Delete {best_run.relative_to(project.paths.root)} to train that again."
    if (seed := _best_seed_with_model(results, arm)) is not None:
        if seed != best_seed:
            reason += (
                f" The model is that of seed {seed}, since the model of the best seed, "
                f"{best_seed}, was not kept. {retrain}"
            )
        return arm, seed, reason

    seeds = {other: _best_seed_with_model(results, other) for other in project.arms[study]}
    kept = {other: seed for other, seed in seeds.items() if seed is not None}
    if not kept:
        raise LongdocError(
            f"no run of {study} has a model: each was deleted, or made without keep_weights. "
            f"Delete {best_run.absolute()} to train the best one again."
        )
    narrowed = copy.copy(project)
    narrowed.arms = project.arms | {study: list(kept)}
    second, reason = recommend(Results(narrowed), study)
    reason = reason.replace(" No other method was run.", "")
    reason += (
        f" Only methods that still have a model were considered. Otherwise the choice would be "
        f"{arm.label}. {retrain}"
    )
    return second, kept[second], reason
