"""What the length curve means for a GPU run."""

from dataclasses import dataclass

from longdoc.report.comparison.wording import ends, percent
from longdoc.scoring.curves import Curve, read_curve
from longdoc.study.catalog import LONG_TOKENS
from longdoc.study.project import Project

# Truncation is advised if its loss is surely under the first. A length is enough if its
# estimated loss is under the second.
_SMALL_LOSS, _ENOUGH = 0.02, 0.01
_TRUNCATE = "On a GPU, use `truncate`: the long-document methods have little to gain."


@dataclass(frozen=True)
class LengthAdvice:
    tokens: int | None  # None if the curve cannot tell
    finding: str
    action: str


def _enough(curve: Curve) -> int:
    """The shortest length from which on little is lost, or else twice the longest measured."""
    lossy = (p.amount for p in curve.points if p.loss.estimate > _ENOUGH)
    longest = max([LONG_TOKENS, *lossy])
    return next((p.amount for p in curve.points if p.amount > longest), 2 * longest)


def length_advice(curve: Curve) -> LengthAdvice:
    point = next((point for point in curve.points if point.amount == LONG_TOKENS), None)
    if point is None:
        finding = f"Hardly any document is longer than {LONG_TOKENS} tokens."
        return LengthAdvice(LONG_TOKENS, finding, _TRUNCATE)
    unsure = "On a GPU, try both `truncate` and a long-document method."
    if curve.whole.low <= curve.majority:
        finding = (
            "The curve cannot tell whether length matters: even on whole documents, its model is "
            "not clearly better than always giving the most frequent label."
        )
        return LengthAdvice(None, finding, unsure)
    loss = point.loss
    cut = f"truncating at {LONG_TOKENS} tokens"
    amount = f"about {percent(loss.estimate)} points" if loss.estimate >= 0.0005 else "nothing"
    measured = f"loses {amount} (95% interval of the loss: {ends(loss)})"
    if loss.high <= _SMALL_LOSS:
        return LengthAdvice(LONG_TOKENS, f"{cut.capitalize()} {measured}.", _TRUNCATE)
    if loss.low <= 0:
        finding = f"The curve cannot tell whether length matters: {cut} {measured}."
        return LengthAdvice(None, finding, unsure)
    tokens = _enough(curve)
    action = f"On a GPU, use a long-document method with `--max-length {tokens}`"
    if tokens > curve.points[-1].amount:
        action += ", or more: every length that was measured loses over a point"
    return LengthAdvice(tokens, f"{cut.capitalize()} {measured}.", f"{action}.")


def advised_length(project: Project, corpus: str) -> int | None:
    """In tokens: 512 where truncation will do, and None without a curve or a clear answer.

    It may be more than a method can read.
    """
    curve = read_curve(project.paths.curve(corpus, "length"))
    return length_advice(curve).tokens if curve else None
