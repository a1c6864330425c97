"""The text of Word, OpenDocument and RTF files."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from striprtf.striprtf import rtf_to_text

from longdoc.readers.rows import UnreadableError

MOST_UNPACKED_BYTES = 100_000_000
_WORD_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Tracked deletions, the second copy of a text box, tab stops and pronunciation guides.
_WORD_SKIPPED_TAGS = {"del", "moveFrom", "Fallback", "pPr", "rt"}
_OPEN_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_OPEN_SKIPPED_TAGS = {
    "tracked-changes",
    "annotation",
    "note-citation",
    "ruby-text",
    "binary-data",
    "desc",
}


def _word_element_text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    if tag in _WORD_SKIPPED_TAGS or tag in _WORD_CHARACTERS:
        return _WORD_CHARACTERS.get(tag, "")
    return _laid_out(tag, "".join(map(_word_element_text, element)))


def open_element_text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag in _OPEN_SKIPPED_TAGS or tag in _OPEN_CHARACTERS:
        return _OPEN_CHARACTERS.get(tag, "")
    inner = "".join(open_element_text(child) + (child.tail or "") for child in element)
    return _laid_out(tag, (element.text or "") + inner)


def _laid_out(tag: str, inner: str) -> str:
    match tag:
        case "p" | "h" | "tbl" | "table" | "txbxContent":
            return f"\n\n{inner}\n\n"
        case "tc" | "table-cell":
            return " ".join(inner.split()) + "\t"
        case "tr" | "table-row":
            return inner.rstrip("\t") + "\n"
    return inner


def _xml_part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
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
        text = "".join(_word_element_text(_xml_part(archive, name)) for name in [min(body), *notes])
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


def opendocument_body(path: Path) -> ElementTree.Element:
    with zipfile.ZipFile(path) as archive:
        if "encrypted-package" in archive.namelist():
            raise UnreadableError("it is encrypted; save a copy without the password")
        return _xml_part(archive, "content.xml").findall("{*}body")[0]


def opendocument_text(path: Path) -> str:
    return re.sub(r"\n\s*\n", "\n\n", open_element_text(opendocument_body(path))).strip()


def rtf_text(path: Path) -> str:
    content = path.read_bytes()
    if not content.lstrip().startswith(rb"{\rtf"):
        raise UnreadableError("it is not an RTF file; save it again")
    text = rtf_to_text(content.decode("cp1252", "replace"), errors="replace")
    # RTF writes an emoji as two halves.
    return (
        text.encode("utf-16", "surrogatepass")
        .decode("utf-16", "replace")
        .replace("\n", "\n\n")
        .strip()
    )
