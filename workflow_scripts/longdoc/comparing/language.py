"""Whether a corpus is in English, which decides the backbones that suit it."""

import re
from collections.abc import Sequence

# Frequent in English, and rare in other languages. They are about a quarter of English prose.
_COMMON = re.compile(
    r"the|of|and|to|that|with|for|is|this|by|from|are|be|it|which|or|have|not|you|at|were|shall"
)
_LEAST_SHARE_OF_WORDS, _LEAST_SHARE_OF_DOCUMENTS = 0.08, 0.8
_CHARACTERS_READ = 5000


def _looks_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text[:_CHARACTERS_READ].lower())
    common = sum(1 for word in words if _COMMON.fullmatch(word))
    return common > _LEAST_SHARE_OF_WORDS * len(words)


def is_english(texts: Sequence[str]) -> bool:
    """A mixed corpus is not, since a multilingual backbone reads English too."""
    return sum(map(_looks_english, texts)) >= _LEAST_SHARE_OF_DOCUMENTS * len(texts)
