"""Judges the papers' claims on the runs that have finished."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from longdoc.base.wording import TOO_FEW_SEEDS
from longdoc.stats.intervals import (
    Interval,
    MatchCounts,
    mean_difference,
    mean_f1_interval,
    sd_ratio,
)
from longdoc.study.grid import Arm
from longdoc.study.results import UNTUNED, Results, match_counts
from longdoc.verdicts.claims import Claim, Contrast, Side, arm_of, claims_of, own_claims
from longdoc.verdicts.power import effect_to_compare, establishable, published_score

SUPPORTED, CONTRADICTED, UNDECIDED, NOT_RUN = "supported", "contradicted", "undecided", "not run"
NO_VERDICT = "no verdict"  # where neither side has learned anything
SMALLER, LARGER = "smaller than published", "larger than published"
NEGLIGIBLE = "no effect that matters"
STAND_IN = "not the paper's recipe or data"
CountsOf = Callable[[Arm, str], MatchCounts]


@dataclass(frozen=True)
class Finding:
    corpus: str
    comparison: str
    verdict: str
    evidence: str = ""
    ours: Interval | None = None
    published: float | None = None
    unit: str = "points"  # or "ratio"
    seeds: int = 0  # of the arm that has the fewest
    is_papers: bool = True
    has_mixed_code: bool = False
    against_published: str | None = None  # SMALLER or LARGER
    is_negligible: bool = False  # whether the whole interval is within the margin

    @property
    def size(self) -> str | None:
        return self.against_published or (NEGLIGIBLE if self.is_negligible else None)

    @property
    def size_in_words(self) -> str:
        return ", and ".join(
            filter(None, [self.against_published, NEGLIGIBLE * self.is_negligible])
        )


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    findings: list[Finding]
    elsewhere: list[Finding] = field(default_factory=list)  # of `claim.elsewhere`, if run

    @property
    def establishable(self) -> bool:
        return establishable(self.claim)

    @property
    def verdict(self) -> str:
        if any(map(self._refutes, self.findings)):
            return CONTRADICTED
        given = {finding.verdict for finding in self.findings}
        return given.pop() if given in ({SUPPORTED}, {NOT_RUN}, {NO_VERDICT}) else UNDECIDED

    @property
    def size(self) -> str | None:
        """The size that all of its comparisons show, if they agree."""
        sizes = {finding.size for finding in self.findings}
        return sizes.pop() if len(sizes) == 1 else None

    def _refutes(self, finding: Finding) -> bool:
        if finding.verdict != CONTRADICTED or not self.claim.needs_one_corpus:
            return finding.verdict == CONTRADICTED
        wanted = sum(other.text == finding.comparison for other in self.claim.elsewhere)
        verdicts = [f.verdict for f in self.elsewhere if f.comparison == finding.comparison]
        return verdicts == [CONTRADICTED] * wanted

    @property
    def caveats(self) -> list[str]:
        ran = [finding for finding in self.findings if finding.verdict != NOT_RUN]
        deciding = ran + self.elsewhere * (self.claim.needs_one_corpus and bool(ran))
        applies = {
            "the paper's own numbers could not establish it": not self.establishable,
            f"{len(ran)} of {len(self.findings)} comparisons run": (
                0 < len(ran) < len(self.findings)
            ),
            STAND_IN: any(not finding.is_papers for finding in deciding),
            "seeds were run by different code": any(f.has_mixed_code for f in deciding),
            "a complex model wins here, but is not shown to win on every corpus": (
                self.verdict == UNDECIDED and any(f.verdict == CONTRADICTED for f in ran)
            ),
        }
        return [caveat for caveat, holds in applies.items() if holds]


def _interval(
    claim: Claim, comparison: Contrast, counts: dict[Side, MatchCounts], level: float = 0.95
) -> Interval:
    if claim.rule == "steadier":
        first, second = (counts[side] for side in comparison.sides)
        everything = np.ones((1, first.hits.shape[1]))
        return sd_ratio(first.f1(everything)[0], second.f1(everything)[0], level)
    corpora = [
        [
            (counts[first], counts.get(second) or published_score(claim, second)[0])
            for first, second in comparison.pairs
            if first.corpus == corpus
        ]
        for corpus in comparison.corpora
    ]
    return mean_difference(corpora, level)


def _verdict(claim: Claim, interval_at: Callable[[float], Interval], interval_95: Interval) -> str:
    def direction(interval: Interval) -> int:
        if claim.rule == "steadier":
            return int(interval.high < 1) - int(interval.low > 1)
        return int(interval.low > claim.bar) - int(interval.high < claim.bar)

    if direction(interval_95) > 0:
        return SUPPORTED
    # Support needs every comparison, but one is enough to contradict, so they split the 5% level.
    if direction(interval_95) < 0 and direction(interval_at(1 - 0.05 / len(claim.comparisons))) < 0:
        return CONTRADICTED
    return UNDECIDED


def _evidence(claim: Claim, interval: Interval) -> str:
    if claim.rule != "steadier":
        estimate, low, high = (100 * x for x in (interval.estimate, interval.low, interval.high))
        ends = f"{low:+.1f} to {high:+.1f}" if high - low <= 100 else TOO_FEW_SEEDS
        text = f"{estimate:+.1f} points ({ends})".replace("-", "−")
    else:
        text = f"sd ratio {interval.estimate:.2f} ({interval.low:.2f} to {interval.high:.2f})"
    return f"{text} on the {claim.split} set{'s' * (claim.split == UNTUNED)}"


def _has_learned(results: Results, arm: Arm, split: str, counts: MatchCounts) -> bool:
    return mean_f1_interval(counts).low > results.majority_score(arm.corpus, split)


def _finding(
    results: Results, counts_of: CountsOf, claim: Claim, comparison: Contrast, selected: bool
) -> Finding:
    finding = Finding(
        " and ".join(map(results.title, comparison.corpora)),
        comparison.text,
        NOT_RUN,
        published=effect_to_compare(claim, comparison),
        unit="ratio" if claim.rule == "steadier" else "points",
    )
    sides = [side for side in comparison.sides if not side.is_quoted]
    arms = {side: arm for side in sides if (arm := arm_of(results.project, claim, side))}
    if len(arms) < len(sides):
        return replace(finding, evidence="the config lacks the paper's settings for this")
    seeds = min(len(results.finished(arm)) for arm in arms.values())
    if not seeds or not selected:
        return finding
    is_papers = all(map(results.is_papers_run, arms.values()))
    if len(sides) < len(comparison.sides) and not is_papers:
        return replace(finding, evidence="the published number is for the paper's recipe only")
    mixed = bool(results.mixed_code_warnings(list(arms.values())))
    finding = replace(
        finding, verdict=UNDECIDED, seeds=seeds, is_papers=is_papers, has_mixed_code=mixed
    )
    counts = {side: counts_of(arm, claim.split) for side, arm in arms.items()}
    interval_at = partial(_interval, claim, comparison, counts)
    interval = interval_at(0.95)
    if np.isnan(interval.estimate):
        return replace(finding, evidence="the seeds show no spread to compare")
    evidence = _evidence(claim, interval) + ", over seeds that were run by different code" * mixed
    if seeds < 2:
        return replace(finding, ours=interval, evidence=f"{evidence}, from one seed")
    finding = replace(finding, ours=interval, evidence=evidence)
    if not any(_has_learned(results, arms[side], claim.split, counts[side]) for side in sides):
        cause = "neither side learned more than the most frequent answer"
        return replace(finding, verdict=NO_VERDICT, evidence=f"{evidence}, but {cause}")
    finding = replace(finding, verdict=_verdict(claim, interval_at, interval))
    if claim.rule == "steadier":
        return finding
    theirs, size = finding.published, None
    if theirs is not None and not interval.low <= theirs <= interval.high:
        size = SMALLER if interval.high < theirs else LARGER
    is_negligible = -claim.margin < interval.low and interval.high < claim.margin
    return replace(finding, against_published=size, is_negligible=bool(is_negligible))


def judge(results: Results, claim: Claim, counts_of: CountsOf, selected: bool = True) -> Judgement:
    findings, elsewhere = (
        [_finding(results, counts_of, claim, comparison, selected) for comparison in comparisons]
        for comparisons in (claim.comparisons, claim.elsewhere)
    )
    return Judgement(claim, findings, [f for f in elsewhere if f.verdict != NOT_RUN])


def judge_claims(results: Results, studies: list[str]) -> list[Judgement]:
    """Judge every claim of a paper that has a study among `studies`."""
    counts_of = partial(match_counts, results)
    return [
        judge(results, claim, counts_of, claim.study in studies)
        for claim in claims_of(results.project, studies)
    ]


def judge_own_claims(results: Results, corpus: str) -> list[Judgement]:
    counts_of = cache(partial(match_counts, results))
    return [judge(results, claim, counts_of) for claim in own_claims(results.project, corpus)]
