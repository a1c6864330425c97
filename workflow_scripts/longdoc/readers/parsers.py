"""The process that parses PDF, Word and HTML files. It answers each line of JSON with another."""

import ctypes
import json
import re
import signal
import statistics
import sys
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pypdfium2
from pypdfium2 import raw
from selectolax.lexbor import LexborHTMLParser, LexborNode

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.base.text import UNSPACED
from longdoc.errors import LongdocError
from longdoc.readers.decoding import encoding_of, lines_of
from longdoc.readers.rows import TOO_LONG, UnreadableError

MOST_MEMORY = 2 << 30

# PDF
MOST_PAGES = 5_000
# A scan may carry a stamp or a page number as text.
_FEWEST_CHARACTERS_BESIDE_AN_IMAGE = 40
# PDFium puts this in place of a hyphen and the line break after it.
_HYPHEN = "\ufffe"
_LINE = re.compile(rf"[^\s{_HYPHEN}][^\r\n{_HYPHEN}]*{_HYPHEN}?")
_LINE_END_HYPHEN = re.compile(r"(?<=\w)[-\u2010\xad]$")
_SENTENCE_END = re.compile(r"""[.!?:。！？।]["'”’)\]]*$""")
_UNSPACED_PAIR = re.compile(f"[{UNSPACED}\uff00-\uff60]{{2}}")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd-\uffff]")

# Word
MOST_UNPACKED_BYTES = 100_000_000
_WORD_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Tracked deletions, the second copy of a text box, tab stops and pronunciation guides.
_WORD_SKIPPED_TAGS = {"del", "moveFrom", "Fallback", "pPr", "rt"}

# HTML
MOST_BYTES = 100_000_000
_HTML_HIDDEN_TAGS = {"script", "style", "template", "noscript", "iframe", "svg", "rt", "rp"}
_HTML_BLOCK_TAGS = (
    "address article aside blockquote caption details dl fieldset figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 header hr main nav ol p pre section summary table title ul div"
)
_BEFORE_TAG = {"td": "\t", "th": "\t"} | dict.fromkeys(
    ("br", "li", "tr", "dt", "dd", "option"), "\n"
)
_AROUND_TAG = dict.fromkeys(_HTML_BLOCK_TAGS.split(), "\n\n")


class _Line(NamedTuple):
    text: str
    left: float
    right: float
    first_bottom: float  # of its first character
    last_bottom: float
    height: float


def _pdf_lines(page: pypdfium2.PdfTextPage) -> Iterator[_Line]:
    def box(offset: int) -> raw.FS_RECTF:
        rect, index = raw.FS_RECTF(), raw.FPDFText_GetCharIndexFromTextIndex(page.raw, offset)
        raw.FPDFText_GetLooseCharBox(page.raw, index, ctypes.byref(rect))
        return rect

    # PDFium counts in UTF-16 units, so a character outside the basic plane counts twice.
    extra = 0
    for match in _LINE.finditer(page.get_text_range(errors="replace")):
        text = match[0].rstrip().replace(_HYPHEN, "-")
        first = box(match.start() + extra)
        extra += len(text.encode("utf-16-le")) // 2 - len(text)
        last = box(match.start() + extra + len(text) - 1)
        text = _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)
        left, right = min(first.left, last.left), max(first.right, last.right)
        yield _Line(text, left, right, first.bottom, last.bottom, first.top - first.bottom)


def _hyphen(before: str, after: str, folded: str) -> str:
    """Return what replaces a hyphen at the end of a line: "-" in a compound, else nothing."""
    start, end = re.split(r"\W", before)[-1], re.split(r"\W", after)[0]
    if not (start[-1:].isalpha() and end[:1].isalpha()):
        return "-"
    if start[-1].islower() != end[0].islower():  # such as "non-European" and "EU-wide"
        return "-"
    return "-" if f"{start}-{end}".casefold() in folded else ""


def _paragraphs(lines: list[_Line]) -> str:
    steps = sorted(
        step
        for above, below in pairwise(lines)
        if (step := above.last_bottom - below.first_bottom) > below.height / 2
    )
    spacing = steps[len(steps) // 4] if steps else 0
    widths = sorted(line.right - line.left for line in lines)
    full_width = widths[len(widths) * 3 // 4]
    folded = "\n".join(line.text for line in lines).casefold()
    parts = []
    for above, below in pairwise(lines):
        text, step = above.text, above.last_bottom - below.first_bottom
        share = (above.right - above.left) / (full_width or 1)
        indented = below.left - above.left > below.height / 2
        if _LINE_END_HYPHEN.search(text) and step <= 2 * spacing:
            soft = text.endswith("\xad")
            text = text[:-1]
            between = "" if soft else _hyphen(text, below.text, folded)
        elif step > 1.25 * spacing or (_SENTENCE_END.search(text) and (indented or share < 0.85)):
            between = "\n\n"
        elif share < 0.6:
            between = "\n"
        else:
            between = "" if _UNSPACED_PAIR.match(text[-1] + below.text[0]) else " "
        parts += [text, between]
    return "".join([*parts, lines[-1].text]).replace("\xad", "")


def _open_pdf(path: Path) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("it is encrypted; save a copy without the password") from error
        raise UnreadableError("it is damaged or not a PDF; copy or export it again") from error


def pdf_text(path: Path) -> str:
    lines: list[_Line] = []
    scanned, characters = [], 0
    with _open_pdf(path) as document:
        if len(document) > MOST_PAGES:
            raise UnreadableError(
                f"it has {len(document):,} pages, and the limit is {MOST_PAGES:,}; split it"
            )
        for page in document:
            page_lines = list(_pdf_lines(page.get_textpage()))
            count = sum(len(line.text) for line in page_lines)
            scanned.append(
                count < _FEWEST_CHARACTERS_BESIDE_AN_IMAGE
                and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
            )
            page.close()
            lines += page_lines
            if (characters := characters + count) > MOST_CHARACTERS:
                raise UnreadableError(TOO_LONG)
    if not lines:
        raise UnreadableError("it has no text, so it is a scan or blank; run OCR on it")
    if statistics.fmean(scanned) > 0.5:
        raise UnreadableError(
            f"{sum(scanned)} of its {len(scanned)} pages are scans with no text; run OCR on it"
        )
    text, removed = _NOT_TEXT.subn("", _paragraphs(lines))
    if removed > characters / 4:
        raise UnreadableError("its fonts do not say which letters they show; run OCR on it")
    return text


def _word_element_text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    if tag in _WORD_SKIPPED_TAGS or tag in _WORD_CHARACTERS:
        return _WORD_CHARACTERS.get(tag, "")
    inner = "".join(map(_word_element_text, element))
    match tag:
        case "p" | "tbl" | "txbxContent":
            return f"\n\n{inner}\n\n"
        case "tc":
            return " ".join(inner.split()) + "\t"
        case "tr":
            return inner.rstrip("\t") + "\n"
    return inner


def _word_part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    # zipfile reads no more than the size that the archive declares.
    if archive.getinfo(name).file_size > MOST_UNPACKED_BYTES:
        raise UnreadableError(
            f"its text unpacks to over {MOST_UNPACKED_BYTES // 10**6} MB, which is the limit; "
            "split it"
        )
    with archive.open(name) as file:
        return ElementTree.parse(file).getroot()


def word_text(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(4) == b"\xd0\xcf\x11\xe0":
            raise UnreadableError(
                "it is encrypted, or in Word's old format; save it as .docx without a password"
            )
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        # Word for the web calls the body document2.xml.
        body = [name for name in names if re.fullmatch(r"word/document\d*\.xml", name)]
        if not body:
            raise UnreadableError("it is not a Word file; save it as .docx")
        notes = [name for name in ("word/footnotes.xml", "word/endnotes.xml") if name in names]
        text = "".join(
            _word_element_text(_word_part(archive, name)) for name in [min(body), *notes]
        )
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


def _parse_html(path: Path, encoding: str | None) -> LexborHTMLParser:
    content = path.read_bytes()
    # An editor that saves a page as UTF-8 leaves its old declaration in place.
    is_utf8 = not content.isascii() and content.decode(errors="ignore").encode() == content
    if not encoding and not is_utf8 and re.search(rb"(?i)<meta[^>]+charset", content[:1024]):
        declared = LexborHTMLParser(content, encoding=True)
        if "\ufffd" not in (declared.html or ""):
            return declared
    return LexborHTMLParser("".join(lines_of(path, encoding_of(path, encoding))))


def _html_pieces(root: LexborNode) -> Iterator[str]:
    # A stack, since tags that are never closed nest deeper than Python can recurse.
    stack: list[tuple[LexborNode | str, bool]] = [(root, False)]
    while stack:
        node, preformatted = stack.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            text = node.text_content or ""
            yield text if preformatted else re.sub(r"\s+", " ", text)
        elif (
            node.is_element_node
            and node.tag not in _HTML_HIDDEN_TAGS
            and "hidden" not in node.attributes
        ):
            tag = node.tag or ""
            yield _AROUND_TAG.get(tag) or _BEFORE_TAG.get(tag, "")
            stack.append((_AROUND_TAG.get(tag, ""), False))
            children = reversed(list(node.iter(include_text=True)))
            stack += [(child, preformatted or tag == "pre") for child in children]


def html_text(path: Path, encoding: str | None) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise UnreadableError(f"it is over {MOST_BYTES // 10**6} MB, which is the limit; split it")
    root = _parse_html(path, encoding).root
    lines = "".join(_html_pieces(root) if root else []).split("\n")
    text = "\n".join(re.sub(" +", " ", line).strip() for line in lines)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _text(path: Path, kind: str, encoding: str | None) -> str:
    if kind == "pdf":
        return pdf_text(path)
    if kind == "word":
        return word_text(path)

    return html_text(path, encoding)


def extract(path: Path, kind: str, encoding: str | None) -> tuple[str, str | None]:
    """Return the file's text, or the reason why there is none."""
    try:
        text = _text(path, kind, encoding)
    except UnreadableError as error:
        return "", str(error)
    except LongdocError:
        return "", "it is not text in the expected encoding; save it as UTF-8, or give --encoding"
    except MemoryError:
        return "", f"reading it takes over {MOST_MEMORY >> 30} GB, which is the limit; split it"
    except ImportError:
        raise
    except Exception as error:  # parsers raise all kinds of errors on a damaged file
        return "", f"it is damaged ({str(error)[:80]}); copy or export it again"
    return ("", TOO_LONG) if len(text) > MOST_CHARACTERS else (text, None)


def _limit_this_process() -> None:
    import resource

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end with the command, without a traceback
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the document
    with suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))


def main() -> None:
    if has_limits := hasattr(signal, "setitimer"):  # Windows has none
        _limit_this_process()
    for line in sys.stdin:
        path, kind, encoding, seconds = json.loads(line)
        # The timer's signal ends the process even inside C code. It counts CPU time, so that a
        # busy machine skips the same files as an idle one.
        if has_limits:
            signal.setitimer(signal.ITIMER_PROF, seconds)
        print(json.dumps(extract(Path(path), kind, encoding)), flush=True)


if __name__ == "__main__":
    main()
