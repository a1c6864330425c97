"""Takes out of a text what `--ignore` names, in training and in prediction alike."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from longdoc.base.text import composed


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(composed(pattern), re.MULTILINE)


class Stripped:
    """A text in NFC, less each match of the patterns."""

    def __init__(self, text: str, patterns: Sequence[str]) -> None:
        spans = sorted(match.span() for each in patterns for match in compiled(each).finditer(text))
        parts, self._starts, self._removed, done = [], [0], [0], 0
        for start, end in spans:
            parts.append(text[done:start])
            self._starts.append(self._starts[-1] + len(parts[-1]))
            done = max(done, end)
            self._removed.append(done - self._starts[-1])
        self.text = "".join(parts) + text[done:]

    def original(self, offset: int) -> int:
        """Return where an offset in `text` lay before."""
        return offset + self._removed[bisect_right(self._starts, offset) - 1]


def stripped(text: str, patterns: Sequence[str]) -> str:
    return Stripped(composed(text), patterns).text if patterns else text
