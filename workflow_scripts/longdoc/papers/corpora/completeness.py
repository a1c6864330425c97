"""Checks that a raw file is complete: readable to its end, with the published counts."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from longdoc.base.files import file_digest
from longdoc.base.limits import SPLITS
from longdoc.errors import LongdocError
from longdoc.papers.corpora import books, ecthr, eurlex, hyperpartisan, imdb, mimic, newsgroups
from longdoc.papers.corpora.archives import REPLACE_HINT
from longdoc.papers.corpora.mimic import batches
from longdoc.study.catalog import SOURCES, RawFile


def _count(source: str, role: str, path: Path) -> Mapping[str, int]:
    """Count documents with the corpus's own reader, so a file that passes can be prepared."""
    match source:
        case "hyperpartisan" if role == "splits":
            return {split: len(ids) for split, ids in hyperpartisan.split_ids(path).items()}
        case "hyperpartisan":
            return {"all": len(hyperpartisan.articles_by_id(path))}
        case "20news":
            return Counter(part for part, *_ in newsgroups.all_posts(path))
        case "eurlex":
            return Counter(split for split, _ in eurlex.all_acts(path))
        case "books":
            return Counter("all" for _ in books.all_books(path))
        case "ecthr":
            return Counter(role for _ in ecthr.all_cases(path, role))
        case "mimic" if role in SPLITS:
            return {role: len(mimic.admission_ids(path))}
        case "mimic":
            column = "TEXT" if role == "notes" else "ICD9_CODE"
            return {"all": sum(map(len, batches(path, ("HADM_ID", column))))}
        case "imdb":
            return {"all": len(imdb.all_reviews(path))}
    raise NotImplementedError(f"no way to count the documents of {source}")


def missing_documents(source: str, role: str, path: Path) -> str | None:
    """Read the whole file, and say which counts are too low. Raise if it is damaged."""
    actual = _count(source, role, path)
    short = [
        f"{actual.get(part, 0):,} of {count:,} documents in {part}"
        for part, count in SOURCES[source][role].counts
        if actual.get(part, 0) < count
    ]
    return f"it is incomplete, with only {', '.join(short)}" if short else None


def checksum_mismatch(file: RawFile, path: Path) -> str | None:
    if not file.checksum:
        return None
    algorithm, expected = file.checksum.split(":")
    actual = file_digest(path, algorithm)
    return None if actual == expected else f"its {algorithm} is {actual}, and should be {expected}"


def check_raw_file(source: str, path: Path, counts: bool = True) -> None:
    """Raise unless the file, in any form that `source` accepts, is complete.

    Without `counts`, it only has to be readable. Repacking an archive changes its checksum,
    so the checksum is checked only for a file that has no published count.
    """
    name = path.name.lower()
    roles = {
        role: file
        for role, file in SOURCES[source].items()
        if name in (Path(form).name.lower() for form in (file.name, *file.also))
    }
    if not roles:
        names = ", ".join(file.name for file in SOURCES[source].values())
        raise LongdocError(f"{path} is not a file of {source}. Name it as one of: {names}.")
    for role, file in roles.items():
        try:
            fault = missing_documents(source, role, path)
        except OSError as error:
            raise LongdocError(f"{path} cannot be read: {error}. {REPLACE_HINT}") from error
        if not file.counts and name == file.name.lower():
            fault = checksum_mismatch(file, path)
        if fault and counts:
            raise LongdocError(f"{path}: {fault}. {REPLACE_HINT}")
