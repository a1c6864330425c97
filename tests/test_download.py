"""Downloads, against a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from longdoc.corpora import download
from longdoc.errors import LongdocError
from longdoc.study.catalog import SOURCES, RawFile
from longdoc.study.raw import RawFiles

CONTENT = bytes(range(256)) * 1000
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        behaviour = self.server.script.pop(0) if self.server.script else "whole"
        self.server.ranges.append(self.headers["Range"])
        if isinstance(behaviour, int):
            return self.send_error(behaviour)
        start = int((self.headers["Range"] or "bytes=0-")[6:-1]) if behaviour != "no ranges" else 0
        body = b"<html>Log in</html>" if behaviour == "page" else CONTENT[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if behaviour == "drop" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_WAITS", (0, 0))
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def run(*script, checksum=CHECKSUM):
        server.script, server.ranges = list(script), []
        file = RawFile("a.zip", f"http://127.0.0.1:{server.server_port}/a.zip", checksum)
        download.fetch(file, tmp_path / "a.zip", tmp_path / "by hand" / "a.zip")
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]
        return server.ranges

    yield run
    server.shutdown()
    server.server_close()


def test_it_retries_and_resumes(fetch):
    ranges = fetch(503, "drop", "drop", "drop", "drop")
    assert ranges == [None, None, "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"]


@pytest.mark.parametrize("answer", ["no ranges", 416])
def test_it_starts_again_if_the_server_cannot_resume(fetch, answer):
    assert fetch("drop", answer)[1] == "bytes=1000-"


def test_a_later_run_goes_on_from_a_failed_one(fetch, tmp_path):
    with pytest.raises(LongdocError, match="in 3 tries"):
        fetch("drop", 503, 503, 503)
    assert not (tmp_path / "a.zip").exists()
    assert fetch() == ["bytes=1000-"]


@pytest.mark.parametrize(
    ("answer", "checksum", "cause"),
    [(404, None, "404"), ("page", None, "web page"), ("whole", "sha256:00", "should be 00")],
)
def test_a_failure_names_the_address_and_the_place(fetch, tmp_path, answer, checksum, cause):
    with pytest.raises(LongdocError, match=rf"http://127.0.0.1.*{cause}.*by hand/a\.zip"):
        fetch(answer, checksum=checksum)
    assert not list(tmp_path.iterdir())


def test_a_read_only_data_dir_is_read_but_never_written(tmp_path):
    (tmp_path / "data/hyperpartisan").mkdir(parents=True)
    (tmp_path / "data/hyperpartisan/hp-splits.json").touch()
    (tmp_path / "data").chmod(0o555)
    paths = RawFiles(tmp_path / "data", tmp_path / "spare").paths("hyperpartisan")
    assert [path.parents[1].name for path in paths.values()] == ["spare", "spare", "data"]


def test_mimics_tables_have_no_address():
    assert [role for role, file in SOURCES["mimic"].items() if file.url] == ["train", "dev", "test"]
