"""Writes small PDF and Word files."""

import zipfile
import zlib

# Codes 1 and 2 are the ligatures, as TeX's fonts have them.
_FONT = (
    b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica"
    b"/Encoding<</BaseEncoding/WinAnsiEncoding/Differences[1/fi/fl]>>>>"
)
_IMAGE = b"q 500 0 0 700 50 50 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q"


def _page(lines):
    if lines is None:
        return _IMAGE
    encoded = (line.replace("ﬁ", "\1").replace("ﬂ", "\2").encode("cp1252") for line in lines)
    shown = b"".join(b"<%s> Tj T*\n" % line.hex().encode() for line in encoded)
    return b"BT /F 10 Tf 13 TL 72 740 Td\n" + shown + b"ET"


def pdf(*pages, encrypted=False, field=None, is_scan=False):
    """Each page is a list of lines, or None for a scanned one. `field` fills in a form."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * number) for number in range(len(pages)))
    widget = b"%d 0 R" % (4 + 2 * len(pages)) if field else b""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % (widget and b"/AcroForm<</Fields[%s]>>" % widget),
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids),
        _FONT,
    ]
    for lines in pages:
        stream = zlib.compress((_page(None) + b"\n") * is_scan + _page(lines))
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            b"/Annots[%s]/Contents %d 0 R>>" % (widget, len(objects) + 2),
            b"<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream" % (len(stream), stream),
        ]
    if field:
        value = field.encode("utf-16").hex().encode()
        objects.append(b"<</Type/Annot/Subtype/Widget/FT/Tx/T(a)/Rect[0 0 99 99]/V<%s>>>" % value)
    lock = b""
    if encrypted:  # no password fits these keys, and so the empty one does not
        objects.append(b"<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>" % (b"ab" * 32, b"cd" * 32))
        lock = b"/Encrypt %d 0 R/ID[<01><01>]" % len(objects)
    content, places = bytearray(b"%PDF-1.4\n"), []
    for number, body in enumerate(objects, 1):
        places.append(b"%010d 00000 n \n" % len(content))
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    table = b"xref\n0 %d\n0000000000 65535 f \n%s" % (size, b"".join(places))
    end = b"trailer\n<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(content) + table + end % (size, lock, len(content))


def paragraph(*runs):
    return "<w:p>" + "".join(f"<w:r><w:t>{run}</w:t></w:r>" for run in runs) + "</w:p>"


def write_word(path, body, footnotes=""):
    spaces = (
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
        'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "word/document.xml", f"<w:document {spaces}><w:body>{body}</w:body></w:document>"
        )
        archive.writestr("word/footnotes.xml", f"<w:footnotes {spaces}>{footnotes}</w:footnotes>")
