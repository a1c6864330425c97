"""Mail, office files, references, Arrow files and archives."""

import io
import json
import mailbox
import shutil
import tarfile
import zipfile
from email.message import EmailMessage

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from longdoc.errors import LongdocError
from longdoc.readers.collection import read_collection
from longdoc.readers.options import FileOptions
from support.documents import pdf

BODIES = {"bee": "Die Bienen fliegen über die Wiese.", "cod": "Le cabillaud est pêché au nord."}


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("LONGDOC_TEXT_CACHE", "off")


def read(path):
    found = read_collection(FileOptions(path=str(path)))
    return {" ".join(document.labels): document.text.strip() for document in found.documents}


def folders(root, suffix, content):
    for label, body in BODIES.items():
        (root / label).mkdir(parents=True)
        (root / label / f"1{suffix}").write_bytes(content(body))
    return root


def mail(body, **how):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.org", "Grüße"
    message.set_content(body, **how)
    message.add_attachment(b"\0" * 50, maintype="image", subtype="png", filename="a.png")
    return message


@pytest.mark.parametrize("suffix", [".eml", ""])
@pytest.mark.parametrize(
    "how",
    [{"cte": "base64"}, {"cte": "quoted-printable", "charset": "latin-1"}, {"subtype": "html"}],
)
def test_mail_is_its_subject_and_its_body(tmp_path, suffix, how):
    found = read(folders(tmp_path, suffix, lambda body: mail(body, **how).as_bytes()))
    assert found == {label: f"Grüße\n\n{body}" for label, body in BODIES.items()}


@pytest.mark.parametrize("suffix", [".mbox", ""])
def test_a_mailbox_is_a_class(tmp_path, suffix):
    for label, body in BODIES.items():
        box = mailbox.mbox(tmp_path / f"{label}{suffix}")
        box.add(mail(body))
        box.close()
    assert read(tmp_path) == {label: f"Grüße\n\n{body}" for label, body in BODIES.items()}


def rtf(body):
    escaped = "".join(c if c.isascii() else f"\\'{ord(c):x}" for c in body)
    return rf"{{\rtf1\ansi{{\fonttbl{{\f0 Arial;}}}}{escaped}\par}}".encode()


def odt(body):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    content = (
        f'<o:document-content xmlns:o="{space}:office:1.0" xmlns:t="{space}:text:1.0"><o:body>'
        f"<o:text><t:p>{body}</t:p></o:text></o:body></o:document-content>"
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", content)
    return file.getvalue()


@pytest.mark.parametrize("content", [rtf, odt])
def test_office_files(tmp_path, content):
    assert read(folders(tmp_path, f".{content.__name__}", content)) == BODIES


def test_a_file_of_labels_beside_each_text(tmp_path):
    for number, (label, body) in enumerate(BODIES.items()):
        (tmp_path / f"{number}.txt").write_text(body, encoding="utf-8")
        (tmp_path / f"{number}.key").write_text(f"{label}\tits name\nwild\tanother\n")
    assert read(tmp_path) == {f"{label} wild": body for label, body in BODIES.items()}


def test_references(tmp_path):
    entries = (
        f"TY  - JOUR\nAB  - {body}\nLB  - {label}\nER  - \n" for label, body in BODIES.items()
    )
    (tmp_path / "a.ris").write_text("\n".join(entries), encoding="utf-8-sig")
    assert read(tmp_path / "a.ris") == BODIES


def test_feather(tmp_path):
    feather.write_feather(
        pa.table({"text": [*BODIES.values()], "label": [*BODIES]}), tmp_path / "a.feather"
    )
    assert read(tmp_path / "a.feather") == BODIES


def test_vectors_that_are_typed_as_classes(tmp_path):
    kind = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": ["ant", *BODIES]}}
    table = pa.table({"text": [*BODIES.values()], "label": [[0, 1, 0], [0, 0, 1]]})
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": kind}}})}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == BODIES


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_read_as_what_it_holds(tmp_path, kind):
    folders(tmp_path / "in" / "notes", ".txt", str.encode)
    assert read(shutil.make_archive(str(tmp_path / "a"), kind, tmp_path / "in")) == BODIES


def test_an_archive_stays_in_its_folder_and_within_the_limit(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside.txt"))
    with pytest.raises(LongdocError, match="lies outside it"):
        read(tmp_path / "a.tar")
    monkeypatch.setattr("longdoc.readers.rows._MOST_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "a" * 2 * 10**6)
    with pytest.raises(LongdocError, match="unpacks to over 1 MB"):
        read(tmp_path / "a.zip")


def test_a_filled_form_and_a_stamped_scan(tmp_path):
    folders(tmp_path, ".pdf", lambda body: pdf(["Your answer"], field=body))
    stamp = "Case 7 Filed 01/02/03 Page {} of 2"
    scan = pdf([stamp.format(1)], [stamp.format(2)], is_scan=True)
    (tmp_path / "bee" / "scan.pdf").write_bytes(scan)
    assert all(BODIES[label] in text for label, text in read(tmp_path).items())
    [(place, reason)] = read_collection(FileOptions(path=str(tmp_path))).skipped
    assert place.endswith("scan.pdf") and "scan" in reason
