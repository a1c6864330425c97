"""Reads a zip or tar archive as the file or folder that it holds, within the limits of size."""

import atexit
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from longdoc.base.files import is_system_file
from longdoc.errors import LongdocError
from longdoc.readers.rows import InputTable, Row, check_unpacked

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_PREFIX = "longdoc-unpacked-"
_BYTES_A_FILE = 1000  # so that a great many empty files count too
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)
Member = tuple[str, int, Callable[[], Any] | None]  # a name, a size, and how to open a plain file


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def _members(path: Path) -> Iterator[Member]:
    if path.suffix.lower() != ".zip":
        with tarfile.open(path) as tar:
            yield from (
                (m.name, m.size, partial(tar.extractfile, m) if m.isfile() else None) for m in tar
            )
        return
    with zipfile.ZipFile(path) as archive:
        check_unpacked(path, path.stat().st_size, sum(m.file_size for m in archive.infolist()))
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & 0x800:  # macOS writes UTF-8, and does not say so
                stored = name.encode("cp437", "replace")
                name = (
                    stored.decode() if stored.decode(errors="ignore").encode() == stored else name
                )
            is_link = member.external_attr >> 28 == 0xA
            yield (
                name,
                member.file_size,
                None if member.is_dir() or is_link else partial(archive.open, member),
            )


@cache
def _unpacked(path: Path, changed: int) -> Path:
    """Unpack plain files only, and no links, into a folder that lasts as long as this process."""
    folder, total = Path(tempfile.mkdtemp(prefix=_PREFIX)), 0
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        for name, size, opened in _members(path):
            check_unpacked(path, path.stat().st_size, total := total + size + _BYTES_A_FILE)
            parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
            target = folder.joinpath(*parts)
            if ".." in parts or not target.is_relative_to(folder):
                raise LongdocError(f"{path} holds '{name}', which lies outside it. Pack it again.")
            if opened and not any(map(is_system_file, parts)):
                target.parent.mkdir(parents=True, exist_ok=True)
                source: IO[bytes]
                with opened() as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    except (*_DAMAGE, RuntimeError, NotImplementedError) as error:
        raise LongdocError(
            f"{path} cannot be unpacked ({str(error)[:80]}). If it is damaged or has a password, "
            "unpack it yourself, and give the folder."
        ) from error
    return folder


def read_archive(path: Path, open_path: Callable[[Path], InputTable]) -> InputTable:
    if any(part.startswith(_PREFIX) for part in path.parts):
        raise LongdocError(f"{path} is an archive inside another. Unpack it, and give the folder.")
    inner = folder = _unpacked(path, path.stat().st_mtime_ns)
    while inner.is_dir() and len(entries := list(inner.iterdir())) == 1:
        inner = entries[0]

    def renamed(text: str) -> str:
        return text.replace(str(folder), str(path))

    @contextmanager
    def naming_the_archive() -> Iterator[None]:
        try:
            yield
        except LongdocError as error:
            raise LongdocError(renamed(str(error))) from error

    with naming_the_archive():
        table = open_path(inner)

    def rows() -> Iterator[Row]:
        with naming_the_archive():
            for row in table.rows():
                yield row._replace(place=renamed(row.place), skip=row.skip and renamed(row.skip))

    return replace(table, rows=rows, notes=list(map(renamed, table.notes)))
