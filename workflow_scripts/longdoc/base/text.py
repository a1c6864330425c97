"""Rules for any text: its normal form, its fingerprint, and its safe forms for output."""

import csv
import hashlib
import io
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

# For a character class: Thai, Chinese and Japanese, which are written without spaces.
UNSPACED = r"\u0e00-\u0e7f\u2e80-\u9fff"
# MIMIC's marks for what was taken out to hide a patient's identity. Contracts use [***], and
# Markdown has links in bold: [**docs**](x), [**docs**][1], and [**docs**]: https://x.
_MARK = re.compile(r"\[\*\*([^*]{1,80})\*\*\](?=(\(|\[(?!\*\*)|: *(?:https?:|[./#]))?)")
_WHAT_MIMIC_HIDES = re.compile(
    r"[\d\s/-]+$|(Known|First|Last|Doctor|Attending|Name|Initial|Hospital|Location|Telephone|Month"
    r"|Year|Date|Age|Numeric|Medical|Serial|Unit|Job|Clip|MD|Pager|Street|State|Country|Company)"
    r"(?=.*[\d(]|.*(Name|name|Info)|\s*$)"
)


def is_from_mimic(text: str) -> bool:
    return any(not link or _WHAT_MIMIC_HIDES.match(inner) for inner, link in _MARK.findall(text))


def storable(text: str) -> str:
    """Replace each lone surrogate, which JSON allows and UTF-8 does not, with a question mark."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Escape unprintable characters, so that a label cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def composed(text: str) -> str:
    """Return the text in Unicode's NFC. Methods get this form, however the accents were typed."""
    return unicodedata.normalize("NFC", text)


def fingerprint(text: str) -> bytes:
    """Return a hash of the text that ignores case, white space and Unicode normalisation."""
    words = composed(text).casefold().split()
    return hashlib.blake2b(" ".join(words).encode(), digest_size=16).digest()


def offsets_before_composing(text: str) -> Callable[[int], int]:
    """Return a function that maps an offset in `composed(text)` to the same place in `text`."""
    if composed(text) == text:
        return lambda offset: offset
    words = re.findall(r"\S*\s*", text)  # nothing composes across white space
    starts = [0, *accumulate(map(len, words[:-1]))]
    composed_starts = [0, *accumulate(len(composed(word)) for word in words[:-1])]

    def original(offset: int) -> int:
        index = bisect_right(composed_starts, offset) - 1
        word, inside = words[index], offset - composed_starts[index]
        ends = range(1, len(word) + 1)
        return starts[index] + bisect_right(ends, inside, key=lambda n: len(composed(word[:n])))

    return original


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def csv_text(rows: Sequence[Sequence[object]]) -> str:
    buffer = io.StringIO()
    safe = ([spreadsheet_safe(c) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(buffer, lineterminator="\n").writerows(safe)
    return buffer.getvalue()


def markdown_safe(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return " ".join(text.split())
