"""Files that each hold one document: text, Markdown, PDF, Word and HTML."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from longdoc.base.files import is_system_file
from longdoc.base.limits import MOST_CHARACTERS
from longdoc.errors import LongdocError
from longdoc.readers.decoding import encoding_of, lines_of
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, Row, too_long

if TYPE_CHECKING:
    from longdoc.readers.extraction import Extracted

_PARSED = {
    ".pdf": "pdf",
    **dict.fromkeys((".docx", ".docm"), "word"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
}
_MARKDOWN = (".md", ".markdown")
_TEXT = (".txt", ".text", ".eml", *_MARKDOWN)
_TO_CONVERT = (".doc", ".rtf", ".odt", ".pages", ".wpd")
_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
# The suffixes of files that are never a table, and of all that people would call a document.
NEVER_TABLES = (*_PARSED, *_MARKDOWN, *_TO_CONVERT)
DOCUMENT_SUFFIXES = (*_PARSED, *_TEXT, *_TO_CONVERT, *_IMAGES)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def entries_of(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not is_system_file(entry.name))


def files_under(path: Path, depth: int = 100, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files under `path`, and any unlistable folder, to be reported as skipped."""
    if not path.is_dir():
        yield path
    elif depth and (real := path.resolve()) not in above:  # a link may lead back up
        try:
            entries = entries_of(path)
        except PermissionError:
            yield path
            return
        for entry in entries:
            yield from files_under(entry, depth - 1, (*above, real))


def _kind(path: Path) -> str | None:
    suffix = suffix_of(path)
    if not path.is_file():
        return None
    if suffix in _TEXT:
        return "text"
    if not suffix or suffix[1:].isdecimal():
        with suppress(OSError), path.open("rb") as file:
            return {b"%PDF": "pdf", b"PK\3\4": "word"}.get(file.read(4), "text")
    return _PARSED.get(path.suffix.lower())


def _why_unread(path: Path) -> str:
    if not path.is_file():
        return "it is a broken link, a special file or a folder that cannot be opened"
    if suffix_of(path) in _TO_CONVERT:
        return f"longdoc does not read {suffix_of(path)} files; save it as .docx or PDF"
    if suffix_of(path) in _IMAGES:
        return "it is an image; run OCR on it"
    if suffix_of(path) in _PARSED:
        return "it is compressed; unpack it"
    if suffix_of(path) in (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet"):
        return "it is a table among documents; give its own path to read it"
    return "it is not a text, Markdown, PDF, Word (.docx) or HTML file"


def _plain_text(path: Path, encoding: str | None) -> tuple[str, str | None]:
    lines, length = [], 0
    try:
        for line in lines_of(path, encoding_of(path, encoding)):
            lines.append(line)
            if (length := length + len(line)) > MOST_CHARACTERS:
                break
    except LongdocError as error:
        return "", str(error).removeprefix(str(path)).lstrip(",: ").rstrip(".")
    except (OSError, EOFError) as error:
        return "", f"it cannot be read ({error})"
    if length > MOST_CHARACTERS:
        raise too_long(str(path))
    return "".join(lines), None


def document_reader(
    files: Iterable[Path], options: FileOptions, whole: bool = False
) -> Callable[[Path], tuple[str, str | None]]:
    """Return a function giving a file's text or skip reason. It parses all `files` once, lazily."""

    @cache
    def extracted() -> "Extracted":
        from longdoc.readers.extraction import Extracted

        kinds = {file: kind for file in files if (kind := _kind(file)) and kind != "text"}
        return Extracted(kinds, options.encoding)

    def read(path: Path) -> tuple[str, str | None]:
        kind = _kind(path) or ("text" if whole and suffix_of(path) not in NEVER_TABLES else None)
        if kind is None:
            return "", _why_unread(path)
        if not path.stat().st_size:
            return "", "it is empty"
        if kind == "text":
            text, reason = _plain_text(path, options.encoding)
        else:
            text, reason = extracted().text_and_reason(path)
        return text, reason or (None if text.strip() else "its text is empty")

    return read


def unless_all_skipped(source: Path, rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows. If all are skipped, raise with the reasons, which would otherwise be lost."""
    reasons, any_read = [], False
    for row in rows:
        any_read = any_read or not row.skip
        if not any_read:
            reasons.append(f"{row.place}: {row.skip}.")
        yield row
    if reasons and not any_read:
        more = [f"The other {len(reasons) - 5:,} were skipped too."] * (len(reasons) > 5)
        raise LongdocError(" ".join([f"{source} holds no readable document.", *reasons[:5], *more]))


def read_documents(source: Path, options: FileOptions) -> InputTable:
    """Read one file, or a folder in which each file's label is the subfolder that contains it."""
    files, alone = list(files_under(source)), not source.is_dir()
    read = document_reader(files, options, whole=alone)

    def rows() -> Iterator[Row]:
        for file in files:
            name = Path(file.name) if alone else file.relative_to(source)
            text, reason = read(file)
            if reason and alone:
                raise LongdocError(f"{file}: {reason}.")
            label = [name.parts[0]] if len(name.parts) > 1 else None  # a list, so it is never split
            cells = {"id": name.as_posix(), "text": text, "label": label}
            yield Row(str(file), {} if reason else cells, skip=reason)

    return InputTable(["id", "text", "label"], lambda: unless_all_skipped(source, rows()))
