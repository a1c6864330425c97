"""Compares each row of a study with its baseline, correcting for the number of comparisons."""

from dataclasses import dataclass

from longdoc.report.rows import chosen_on_dev, row_label
from longdoc.report.table import NOT_RUN, Cell
from longdoc.stats.intervals import MatchCounts, paired_difference
from longdoc.study.grid import Arm
from longdoc.study.results import Results, match_counts

_ERROR_RATE = 0.05


@dataclass(frozen=True)
class Difference:
    """`arm` minus `baseline`, in points."""

    arm: Arm
    baseline: Arm
    estimate: float | None = None  # None until both have a finished run
    interval: tuple[float, float] | None = None  # None until both have two

    @property
    def mark(self) -> str:
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else ""

    @property
    def interval_text(self) -> str:
        if not self.interval:
            return "one seed"
        return " to ".join(signed(end, _digits(end)) for end in self.interval)

    def cell(self) -> Cell:
        if self.estimate is None:
            return Cell(NOT_RUN, missing=True)
        text = f"{signed(self.estimate)}{'*' * bool(self.mark)} ({self.interval_text})"
        return Cell(text, self.estimate, interval=self.interval, mark=self.mark)


def _digits(end: float) -> int:
    """Return enough decimals that a nonzero end does not print as 0 and contradict the mark."""
    return next((digits for digits in range(1, 9) if round(end, digits) or not end), 9)


def signed(points: float, digits: int = 1) -> str:
    return f"{points:+z.{digits}f}".replace("-", "−")


def _counts(results: Results, arm: Arm, split: str) -> MatchCounts:
    if split != "test_long":
        return match_counts(results, arm, split)
    return match_counts(results, arm, "test").part(results.gold(arm.corpus).is_long("test"))


def difference(
    results: Results, arm: Arm, baseline: Arm, split: str, comparisons: int = 1
) -> Difference:
    """Return `arm` minus `baseline`, with an interval corrected for `comparisons`."""
    ours, theirs = (results.values(side, split, "micro_f1") for side in (arm, baseline))
    if not (seeds := min(len(ours), len(theirs))):
        return Difference(arm, baseline)
    if seeds == 1:
        return Difference(arm, baseline, float(100 * (ours.mean() - theirs.mean())))
    pair = _counts(results, arm, split), _counts(results, baseline, split)
    # Bonferroni's correction, since Holm's has no intervals to match its marks.
    interval = paired_difference([pair], level=1 - _ERROR_RATE / comparisons)
    estimate, low, high = (
        round(100 * float(value), 9) for value in (interval.estimate, interval.low, interval.high)
    )
    return Difference(arm, baseline, estimate, (low, high))


def _counterpart(results: Results, arm: Arm, baselines: list[Arm]) -> Arm:
    """Return the baseline's row with the same varied settings; of several, the best on dev."""
    tuned = results.project.config.studies[arm.study].choose
    own = {key: value for key, value in arm.varied if key not in tuned}

    def mismatches(row: Arm) -> int:
        return sum(own.get(key, value) != value for key, value in row.varied)

    fewest = min(map(mismatches, baselines))
    return results.best_on_dev([row for row in baselines if mismatches(row) == fewest])


def is_baseline(results: Results, arm: Arm) -> bool:
    name = results.project.config.studies[arm.study].baseline
    return bool(name) and name in (arm.variant, row_label(results, arm))


def differences(results: Results, study: str) -> list[Difference]:
    """Compare each row with the study's `baseline`, or else with its corpus's best row on dev.

    Unfinished rows count towards the correction, so that no mark changes when another row ends.
    """
    rows, pairs = chosen_on_dev(results, results.project.arms[study]), []
    for corpus in results.project.corpora_of([study]):
        here = [arm for arm in rows if arm.corpus == corpus]
        if results.project.config.studies[study].baseline:
            baselines = [arm for arm in here if is_baseline(results, arm)]
        else:
            baselines = [results.best_on_dev(here)]
        others = [arm for arm in here if baselines and arm not in baselines]
        pairs += [(arm, _counterpart(results, arm, baselines)) for arm in others]
    return [
        difference(results, arm, baseline, results.comparison_split(arm.corpus), len(pairs))
        for arm, baseline in pairs
    ]


def interval_note(count: int) -> str:
    corrected = f", widened for {count} comparisons (Bonferroni)" * (count > 1)
    return f"95% interval over documents and seeds{corrected}"
