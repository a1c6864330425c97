"""Detects a file's encoding and decodes it."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import open_bytes, too_long

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BLOCK = 1 << 20
_SAMPLE_BYTES = 200_000
# Windows text with a few signs, such as ½ or µ, would be taken for these rare Latin code pages.
_NEVER_GUESSED = (
    "hp-roman8",
    *(f"iso8859-{number}" for number in (3, 4, 10, 14, 15, 16)),
    *(f"cp{number}" for number in (437, 775, 850, 852, 857, 858, 860, 861, 862, 863, 865)),
)
_LONG_ASCII_RUN = re.compile(rb"(?<![\0-\x7f])([\0-\x7f]{500})[\0-\x7f]+([\0-\x7f]{500})")
# JSON may escape one character as twelve, and a row has more cells than its text.
_LONGEST_LINE = 13 * MOST_CHARACTERS


def _is_utf8(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with open_bytes(path) as file:
        try:
            while block := file.read(_BLOCK):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


def _sample(path: Path) -> bytes:
    """Return the non-ASCII bytes with the text around them. The first may come late in the file."""
    sample = b""
    with open_bytes(path) as file:
        while len(sample) <= _SAMPLE_BYTES and (block := file.read(_BLOCK)):
            sample = _LONG_ASCII_RUN.sub(rb"\1\2", sample + block)
    return sample


def _is_damaged_utf8(sample: bytes) -> bool:
    """Return whether this is UTF-8 with bad bytes. A code page makes valid UTF-8 only by chance."""
    characters = re.sub(r"[\0-\x7f]+", "", sample.decode(errors="replace"))
    return characters.find("\ufffd") > 4 or 0 < 2 * characters.count("\ufffd") <= len(characters)


def encoding_of(path: Path, given: str | None) -> str:
    if given:
        try:
            "a".encode(given)  # also refuses a codec that is not for text, such as zip
        except (LookupError, ValueError) as error:
            raise LongdocError(f"--encoding: unknown encoding '{given}'. Try cp1252.") from error
        name = codecs.lookup(given).name
        return "utf-8-sig" if name == "utf-8" else name
    with open_bytes(path) as file:
        start = file.read(4096)
    for mark, name in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return name
    # UTF-16 without its mark can be valid UTF-8, full of null characters.
    if b"\0" in start[:4] or start.rstrip(b"\0").count(b"\0") > max(4, len(start) / 20):
        sample = start
    elif _is_utf8(path) or _is_damaged_utf8(sample := _sample(path)):
        return "utf-8-sig"

    import chardet

    detected = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        prefer_superset=True,
        compat_names=False,
        exclude_encodings=_NEVER_GUESSED,
    )["encoding"]
    if not detected:
        raise LongdocError(f"{path} is not text in a known encoding. Name it with --encoding.")
    return encoding_of(path, detected)


def guessed_encoding(encoding: str, options: FileOptions) -> dict[str, str]:
    return {} if options.encoding else {"encoding": encoding.removesuffix("-sig")}


def encoding_notes(path: Path, encoding: str, options: FileOptions) -> list[str]:
    if options.encoding or encoding.startswith("utf"):
        return []
    return [
        f"{path} is not UTF-8, and was read as {encoding}. If letters look wrong, name its "
        "encoding with --encoding."
    ]


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    """Yield the file's lines, with their line endings unchanged."""
    with io.TextIOWrapper(open_bytes(path), encoding, "surrogateescape", newline="") as file:
        number = 0
        try:
            while line := file.readline(_LONGEST_LINE):
                number += 1
                if len(line) == _LONGEST_LINE:
                    raise too_long(f"{path}, line {number}")
                line.encode()  # fails on a byte that did not decode
                # Concatenated files have a byte-order mark at the start of each.
                yield line.removeprefix("\ufeff").removesuffix("\x1a")
        except UnicodeError as error:
            raise LongdocError(
                f"{path}, line {number}: not {encoding.removesuffix('-sig')} text. Save it as "
                "UTF-8, or name its encoding with --encoding."
            ) from error
