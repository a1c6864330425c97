"""Finds the passages that drove a label: those without which its score falls most.

The text is cut into a few stretches, and each is left out in turn. The stretches that matter
most are cut again, down to sentences. It needs only scores, so it serves every method.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

Score = Callable[[Sequence[str]], np.ndarray]
_STRETCHES, _PARTS, _PASSAGES = 12, 4, 3
_LONGEST_SENTENCE = 400
# Up to a sentence's end or a line's; failing that, up to a space; failing that, anywhere.
_SENTENCE = re.compile(
    rf"\S.{{0,{_LONGEST_SENTENCE}}}?(?:[.!?][\"'”’)]*(?=\s)|[。！？]|(?=\n)|\Z)"
    rf"|\S.{{0,{_LONGEST_SENTENCE}}}(?=\s)|\S{{1,{_LONGEST_SENTENCE}}}"
)


def _log_odds(scores: np.ndarray) -> np.ndarray:
    clipped = np.clip(scores.astype(float), 1e-7, 1 - 1e-7)
    return np.log(clipped / (1 - clipped))


def _cut(first: int, last: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(sorted({first + (last - first) * n // parts for n in range(parts + 1)})))


def explain(
    text: str, labels: list[int], score: Score, stops_early: Callable[[str], bool]
) -> list[list[dict[str, Any]]]:
    """Return each label's passages: `start` and `end` in characters, and `weight`, the fall in
    the label's log-odds when the passage is left out."""
    sentences = [match.span() for match in _SENTENCE.finditer(text)]
    if sentences and stops_early(text):
        # Otherwise, leaving a passage out would bring in text that the model never saw.
        read = bisect_left(sentences, True, key=lambda span: stops_early(text[: span[1]]))
        sentences = sentences[: read + 1]
        text = text[: sentences[-1][1]]
    whole = _log_odds(score([text])[0])
    falls: dict[tuple[int, int], np.ndarray] = {}

    def ranked(stretches: list[tuple[int, int]], label: int) -> list[tuple[int, int]]:
        if new := [stretch for stretch in stretches if stretch not in falls]:
            without = [text[: sentences[a][0]] + text[sentences[b - 1][1] :] for a, b in new]
            falls.update(zip(new, whole - _log_odds(score(without)), strict=True))
        return sorted(stretches, key=lambda stretch: -falls[stretch][label])

    def narrowed(stretch: tuple[int, int], label: int) -> tuple[int, int]:
        while stretch[1] - stretch[0] > 1:
            best = ranked(_cut(*stretch, _PARTS), label)[0]
            if falls[best][label] <= 0:
                break  # the parts matter only together
            stretch = best
        return stretch

    explanations = []
    for label in labels:
        top = ranked(_cut(0, len(sentences), _STRETCHES), label)[:_PASSAGES]
        passages = ranked([narrowed(s, label) for s in top if falls[s][label] > 0], label)
        explanations.append(
            [
                {
                    "start": sentences[a][0],
                    "end": sentences[b - 1][1],
                    "weight": float(falls[a, b][label]),
                }
                for a, b in passages
            ]
        )
    return explanations
