"""Prepares a corpus, and sets aside any runs that were trained on other data."""

import hashlib
import json
import logging
from collections.abc import Sequence
from itertools import islice
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from longdoc.corpora import store
from longdoc.corpora.audit import audit
from longdoc.corpora.documents import Corpus, number_duplicates
from longdoc.errors import LongdocError
from longdoc.files import write_record
from longdoc.study.catalog import SPLITS
from longdoc.study.project import Project
from longdoc.study.reruns import origin_of, set_aside_stale_runs

if TYPE_CHECKING:
    from longdoc.corpora.user.collection import Collection

log = logging.getLogger(__name__)


def content_digest(corpus: Corpus) -> str:
    """Of the content, since the bytes of a Parquet file change with the library that wrote it."""
    digest = hashlib.sha256(json.dumps(corpus.labels).encode())
    for split, documents in corpus.splits.items():
        for document in documents:
            text = document.text.encode()
            digest.update(json.dumps([split, document.id, document.labels, len(text)]).encode())
            digest.update(text)
    return digest.hexdigest()


def _sample(whole: Corpus, splits: Sequence[str], limits: dict[str, int]) -> Corpus:
    """Those splits, each cut to its limit, and with their documents' groups."""
    kept = Corpus({}, whole.labels)
    for split in splits:
        shuffled = np.random.RandomState(0).permutation(len(whole.splits[split]))
        chosen = sorted(shuffled[: limits.get(split)].tolist())
        kept.splits[split] = [whole.splits[split][i] for i in chosen]
        if whole.groups:
            kept.groups[split] = [whole.groups[split][i] for i in chosen]
    if not whole.groups:
        numbers = iter(number_duplicates([d.text for docs in kept.splits.values() for d in docs]))
        kept.groups = {s: list(islice(numbers, len(docs))) for s, docs in kept.splits.items()}
    return kept


def _origin(project: Project, corpus: str, collection: "Collection | None") -> dict[str, Any]:
    if not (options := project.options(corpus)).path:
        return origin_of(project, corpus)
    from longdoc.corpora.user.formats import files_named_by

    named = collection.named_files if collection else files_named_by(options)
    return origin_of(project, corpus, list(map(str, named)))


def _read(
    project: Project, corpus: str, collection: "Collection | None"
) -> tuple[Corpus, dict[str, Any]]:
    """The corpus, and what its manifest says of how it was read."""
    info = project.catalog[corpus]
    if info.task is None:
        # Imported here, so that the built-in corpora do not wait for these.
        from longdoc.corpora.user.collection import read_collection
        from longdoc.corpora.user.splitting import split_collection

        collection = collection or read_collection(project.options(corpus))
        for place, reason in collection.skipped:
            log.info("skipped %s: %s", place, reason)
        facts = {"task": collection.task, "text_columns": collection.text_columns}
        named = [split for split in SPLITS[1:] if split in collection.given_splits]
        return split_collection(collection), facts | {"named_splits": named}
    files = project.raw.paths(info.source)
    if info.chosen_by_length:
        files["tokenizer"] = project.paths.tokenizer(project.length_tokenizer)
    whole = resolve_name(f"longdoc.corpora.{info.reader}")(**files)
    for split in info.splits:
        if not whole.splits[split]:
            raise LongdocError(
                f"{', '.join(map(str, files.values()))}: no document is left for the {split} "
                f"split of {corpus}. Check that these are the whole files."
            )
    return whole, {"task": info.task, "named_splits": [s for s in info.splits if s != "train"]}


def prepare(project: Project, corpus: str, collection: "Collection | None" = None) -> None:
    """`collection` is the user's documents, if they have just been read."""
    info, paths = project.catalog[corpus], project.paths
    origin = _origin(project, corpus, collection)  # first, to notice an edit during `_read`
    whole, facts = _read(project, corpus, collection)
    limits: dict[str, int] = project.options(corpus).limit  # type: ignore[assignment]
    kept = _sample(whole, info.splits, limits)
    digest = content_digest(kept)
    for split, documents in kept.splits.items():
        store.write_split(paths.prepared(corpus, split), documents, kept.groups[split])
    set_aside_stale_runs(paths, corpus, digest)
    counts = {split: len(documents) for split, documents in kept.splits.items()}
    findings = audit(kept, info)
    manifest = facts | {"labels": kept.labels, "counts": counts, "digest": digest}
    manifest |= {"audit": findings, "origin": origin}
    write_record(paths.manifest(corpus), store.FORMAT, manifest)
    log.info("%s: %s, digest %s, %s", corpus, counts, digest, findings)
    if findings["as_published"] is False:
        log.warning(
            "warning: %s is not the paper's corpus. Its train, dev, test and label counts are %s, "
            "and the paper's are %s. Its results will not be compared with published ones.",
            corpus,
            (*(counts[split] for split in SPLITS), len(kept.labels)),
            info.published,
        )
