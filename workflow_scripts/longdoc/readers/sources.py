"""Opens a file, a folder or a dataset as a table, by the reader for its format."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from longdoc.errors import LongdocError
from longdoc.readers import document_files
from longdoc.readers.archives import is_archive, read_archive
from longdoc.readers.delimited import read_delimited
from longdoc.readers.label_sheets import with_named_files
from longdoc.readers.line_formats import read_fasttext, read_ris
from longdoc.readers.names import LABEL, is_named_as_split, key, splits_of
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable, Row, open_bytes

_JSON, _WORKBOOKS = (".json", ".jsonl", ".ndjson"), (".xlsx", ".xlsm", ".ods")
_TABLES = (".csv", ".tsv", ".parquet", ".feather", ".arrow", ".ris", *_JSON, *_WORKBOOKS)
_BINARY = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff")
_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet, xlsx or ods, or a document as .pdf, .docx or .html"
Opened = tuple[InputTable, list[Path]]  # with the files that its sheets of labels name
_ABOUT_THE_DATA = re.compile(r"(?i)readme|licen[cs]e|citation|change(s|log)")
_NOT_NAMED = "no sheet of labels names it"


def first_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(512)


def is_binary_file(path: Path) -> bool:
    return first_bytes(path).startswith((b"PAR1", *_BINARY))


def _is_fasttext(path: Path, start: bytes) -> bool:
    # Without its zero bytes, UTF-16 matches too. Under a header, __label__ is just in a name.
    lines = start.replace(b"\0", b"").strip().splitlines()
    if document_files.suffix_of(path) in _TABLES:
        return bool(lines and re.match(rb"[\x80-\xff]*__label__[^\s,;]+\s", lines[0]))
    return any(b"__label__" in line for line in lines)


def is_table_file(path: Path) -> bool:
    if not path.is_file() or document_files.suffix_of(path) in document_files.NEVER_TABLES:
        return False
    with suppress(OSError, LongdocError):
        return document_files.suffix_of(path) in _TABLES or _is_fasttext(path, first_bytes(path))
    return False


def read_table_file(path: Path, options: FileOptions) -> InputTable:
    start = first_bytes(path)
    # Each reader is imported only for its own format: predicting a CSV need not load the rest.
    if start.startswith(b"PAR1") or document_files.suffix_of(path) == ".parquet":
        from longdoc.readers.arrow_files import read_parquet

        return read_parquet(path, options)
    if start.startswith(b"ARROW1") or document_files.suffix_of(path) in (".feather", ".arrow"):
        from longdoc.readers.arrow_files import read_feather

        return read_feather(path, options)
    if document_files.suffix_of(path) in _WORKBOOKS:
        from longdoc.readers.workbooks import read_workbook

        return read_workbook(path, options)
    if start.startswith(_BINARY):
        raise LongdocError(f"{path} is not a format that longdoc reads. Save it as {_FORMATS}.")
    if document_files.suffix_of(path) in _JSON or re.match(rb'\s*\[?\s*\{\s*"', start):
        from longdoc.readers.json_files import read_json

        return read_json(path, options)
    if document_files.suffix_of(path) == ".ris" or re.search(rb"^\W*TY  - [A-Z]+\s", start):
        return read_ris(path, options)
    if _is_fasttext(path, start):
        return read_fasttext(path, options)
    return read_delimited(path, options)


def joined(parts: list[tuple[str | None, InputTable]]) -> InputTable:
    def rows() -> Iterator[Row]:
        for split, table in parts:
            yield from (row._replace(split=split or row.split) for row in table.rows())

    guesses: dict[str, dict[str, None]] = {}
    for _, table in parts:
        for what, guess in table.guessed.items():
            guesses.setdefault(what, {})[guess] = None
    return InputTable(
        list(dict.fromkeys(name for _, table in parts for name in table.columns)),
        rows,
        guessed={what: " and ".join(values) for what, values in guesses.items()},
        notes=list(dict.fromkeys(note for _, table in parts for note in table.notes)),
        named_files=[file for _, table in parts for file in table.named_files],
    )


def _with_skipped(table: InputTable, paths: Iterable[Path], reason: str) -> InputTable:
    skipped = [Row(str(path), {}, skip=reason) for path in paths]

    def rows() -> Iterator[Row]:
        yield from table.rows()
        yield from skipped

    return replace(table, rows=rows)


def _open_table_file(path: Path, options: FileOptions) -> Opened:
    return with_named_files(path, read_table_file(path, options), options)


def _sheets(files: list[Path], options: FileOptions) -> dict[Path, Opened]:
    sheets = {}
    for file in files:
        try:
            table = read_table_file(file, options)
            next(table.rows(), None)
        except LongdocError:
            continue  # refused or reported as skipped later, once its role in the folder is known
        if (opened := with_named_files(file, table, options))[1]:
            sheets[file] = opened
    return sheets


def _gives_labels(sheet: Path, opened: Opened, options: FileOptions) -> bool:
    """Return whether the sheet holds labels. Beside class folders, it may hold only metadata."""
    table, files = opened
    paths = [file.relative_to(sheet.parent).parts for file in files]
    words = {
        word for name in (sheet.stem, *table.columns) for word in re.split(r"[\W_]", key(name))
    }
    return bool(
        len({parts[0] for parts in paths if len(parts) > 1}) < 2
        or options.label
        or words & LABEL
        or is_named_as_split(sheet)
    )


def _open_sheets(folder: Path, sheets: dict[Path, Opened]) -> Opened:
    splits = splits_of(list(sheets))
    used = list(splits or sheets)
    named = [file for sheet in used for file in sheets[sheet][1]]
    if len(set(named)) < len(named) and not splits:
        raise LongdocError(
            f"{folder}: {', '.join(sheet.name for sheet in used)} name the same files. Give the "
            "path of one sheet, not of the folder."
        )
    table = joined([(splits.get(sheet), sheets[sheet][0]) for sheet in used])
    left_out = sorted(set(document_files.files_under(folder)) - {*named, *used})
    return _with_skipped(table, left_out, _NOT_NAMED), named


def _open_parts(
    parts: dict[Path, str | None], left_out: list[Path], options: FileOptions
) -> Opened:
    opened = {part: _open(part, options) for part in parts}
    table = joined([(parts[part], opened[part][0]) for part in parts])
    reason = "it is not a table"
    if any(parts.values()):
        read_as = ", ".join(f"{part.name} as {split}" for part, split in parts.items())
        table = replace(table, guessed=table.guessed | {"splits": read_as})
        reason = f"it is beside the splits ({read_as}) and is not one of them"
    named = [file for _, files in opened.values() for file in files]
    return _with_skipped(table, left_out, reason), named


def _is_one_class(folder: Path) -> bool:
    return folder.is_dir() and not any(
        e.is_dir() or is_table_file(e) for e in document_files.entries_of(folder)
    )


def _open_folder(folder: Path, options: FileOptions) -> Opened:
    entries = [entry for entry in document_files.entries_of(folder) if entry.name != "_SUCCESS"]
    folders = [entry for entry in entries if entry.is_dir()]
    if document_files.label_files(entries):
        return document_files.read_documents(folder, options), []
    tables = [entry for entry in entries if is_table_file(entry)]
    others = sorted(set(entries) - {*folders, *tables})
    sheets = _sheets(tables, options) if folders or others else {}
    if any(_gives_labels(sheet, opened, options) for sheet, opened in sheets.items()):
        return _open_sheets(folder, sheets)
    # train.txt and test.txt are tables, unless they are two among many documents.
    texts = [entry for entry in others if document_files.suffix_of(entry) in (".txt", ".tab")]
    texts = [entry for entry in texts if not _ABOUT_THE_DATA.match(entry.name)]
    are_splits = not folders and len(texts) > 1 and all(map(is_named_as_split, texts))
    splits = splits_of(folders + tables + (texts if are_splits and not tables else []))
    # Beside "bus" and "plane", a folder of documents called "train" is a class.
    train = [entry for entry in splits if splits[entry] == "train"]
    if splits and not (all(map(_is_one_class, train)) and set(folders) - splits.keys()):
        return _open_parts({**splits}, [e for e in entries if e not in splits], options)
    documents = [
        entry
        for entry in others
        if document_files.suffix_of(entry) in ("", *document_files.DOCUMENT_SUFFIXES)
        and not _ABOUT_THE_DATA.match(entry.name)
    ]
    if tables and not folders and not documents:
        return _open_parts(dict.fromkeys(tables), others, options)
    return document_files.read_documents(folder, options), []


def _is_saved_dataset(path: Path) -> bool:
    return any((path / name).exists() for name in ("dataset_dict.json", "state.json"))


def _open(path: Path, options: FileOptions) -> Opened:
    if _is_saved_dataset(path):
        from longdoc.readers.arrow_files import read_dataset

        return read_dataset(str(path), options), []
    if path.is_dir():
        return _open_folder(path, options)
    if is_archive(path):
        return read_archive(path, lambda inner: _open(inner, options)[0]), []
    if (
        document_files.suffix_of(path) in document_files.NEVER_TABLES
        or (not path.suffix and re.match(rb"%PDF|From \S+ .*\n[\w-]+: ", first_bytes(path)))
        or (options.whole and not is_binary_file(path))
    ):
        return document_files.read_documents(path, options), []
    return _open_table_file(path, options)


def files_named_by(options: FileOptions) -> list[Path]:
    """Return the files that label sheets in `path`, `dev` and `test` name, without parsing them."""
    paths = [Path(p).expanduser() for p in (options.path, options.dev, options.test) if p]
    paths = [path for path in paths if path.exists() and not _is_saved_dataset(path)]
    return sorted({file for path in paths for file in _open(path, options)[1]})


def open_table(source: str, options: FileOptions) -> InputTable:
    if source.startswith("hf:"):
        from longdoc.readers.arrow_files import read_dataset

        return read_dataset(source, options)
    path = Path(source).expanduser()
    if not (path.is_file() or path.is_dir()):
        raise LongdocError(
            f"{source} is not a file or a folder. Check the path. A dataset on the Hub is "
            "written hf:OWNER/NAME."
        )
    table, named = _open(path, options)
    table = replace(table, named_files=named)
    if path.is_dir() or not named or source in (options.dev, options.test):
        return table
    # For a sheet given alone, report the other documents in its files' folders as skipped.
    taken = {*named, path, *(files_named_by(options) if options.dev or options.test else [])}
    folders = sorted({file.parent for file in named if file.exists()})
    beside = (entry for folder in folders for entry in document_files.entries_of(folder))
    left_out = [
        e
        for e in beside
        if e not in taken and document_files.suffix_of(e) in document_files.DOCUMENT_SUFFIXES
    ]
    return _with_skipped(table, left_out, _NOT_NAMED)
