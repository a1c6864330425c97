"""Gathers people's decisions from a comparison's sheets and from `--add`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from longdoc.base.ignoring import stripped
from longdoc.base.wording import counted
from longdoc.errors import LongdocError
from longdoc.readers.collection import Collection, read_collection
from longdoc.readers.decisions import Decision, content_key
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import examples, skipped_lines
from longdoc.readers.sheets import SheetReader, filled_rows, open_sheet, whole_texts
from longdoc.report.details import MISTAKES_FILE
from longdoc.study.paths import Paths

_SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".ods")
_MOST_WARNINGS = 20


def _sheets(paths: Paths) -> list[Path]:
    """Return the folder's sheets, with any copies, such as those that were kept as edited."""
    stems = Path(MISTAKES_FILE).stem, paths.to_label.stem
    files = (file for stem in stems for file in paths.root.glob(f"{stem}*"))
    return [file for file in files if file.suffix.lower() in _SHEET_SUFFIXES]


def _added(
    file: Path, options: FileOptions, own: Collection, warn: Callable[[str], None]
) -> dict[str, Decision]:
    """Read more labelled documents, from the same columns if the file has them."""
    shared = options.model_dump(include={"separator", "empty", "placeholders", "ignore"})
    reading = FileOptions(path=str(file), **shared)
    same = {"text": own.text_columns, "label": own.label_columns}
    try:
        more = read_collection(reading.model_copy(update=same), is_for_training=False)
    except LongdocError:
        more = read_collection(reading, is_for_training=False)
    if own.task != "multilabel" and (odd := [d.id for d in more.documents if len(d.labels) != 1]):
        raise LongdocError(
            f"{file}: document {odd[0]} does not have one label, as all others do. Correct it."
        )
    for line in (*skipped_lines(more.skipped), *more.notes):
        warn(line)
    if new := more.labels - own.labels:
        warn(f"{file} has new labels: {examples(new, 10)}. Check their spelling.")
    at = file.stat().st_mtime
    return {
        content_key(d.text): Decision(d.labels, at, d.text, is_prompted=False)
        for d in more.documents
    }


def gather(
    paths: Paths,
    add: Sequence[Path],
    earlier: dict[str, Decision],
    options: FileOptions,
    collection: Collection,
    warn: Callable[[str], None],
) -> tuple[dict[str, Decision], int]:
    """Return all the decisions, and how many of them are new or changed."""
    for file in (file for file in add if not file.exists()):
        raise LongdocError(f"--add {file}: there is no such file. Check the path.")
    decisions, own = dict(earlier), dict[str, str]()
    # Only the input's own labelled documents need no copy of their text.
    kept = {i for i, each in collection.revisions.items() if each.given is None}
    for file in sorted({*_sheets(paths), *add}, key=lambda file: (file.stat().st_mtime, file)):
        if not (table := open_sheet(file)):
            if file not in add:
                warn(f"{file} has no column 'your_decision', so it is not read.")
                continue
            found = _added(file, options, collection, warn)
        elif rows := filled_rows(table):
            own = own or {
                content_key(d.text): d.text for d in (*collection.documents, *collection.unlabelled)
            }
            whole = whole_texts(file, (cells for _, cells in rows))
            texts = own | {key: stripped(text, options.ignore) for key, text in whole.items()}
            texts |= {key: each.text for key, each in earlier.items() if each.text}
            reader = SheetReader(collection.labels, collection.task == "multilabel", texts)
            read = reader.decisions(rows, file.stat().st_mtime)
            found = {content_key(texts[key]): replace(each, text=texts[key]) for key, each in read}
            for warning in reader.warnings[:_MOST_WARNINGS]:
                warn(warning)
            if more := reader.warnings[_MOST_WARNINGS:]:
                warn(f"{file}: {counted(len(more), 'more row')} like these.")
        else:
            continue
        decisions |= {
            k: d for k, d in found.items() if k not in decisions or d.at > decisions[k].at
        }
    if decisions != earlier:
        given = (
            d for i, d in enumerate(collection.documents) if i not in kept and d.id not in earlier
        )
        for key in decisions.keys() & {content_key(document.text) for document in given}:
            decisions[key] = replace(decisions[key], text=None)
    return decisions, sum(
        k not in earlier or d.labels != earlier[k].labels for k, d in decisions.items()
    )


def applied_sentence(collection: Collection, decisions: dict[str, Decision], new: int) -> str:
    kinds = Counter(
        "dropped" if decision.labels is None
        else "labelled" if given is None
        else "confirmed" if given == decision.labels
        else "changed"
        for given, decision in collection.revisions.values()
    )  # fmt: skip
    kinds["added"] = sum(document.id in decisions for document in collection.documents) - sum(
        collection.documents[index].id in decisions for index in collection.revisions
    )
    parts = ", ".join(f"{count:,} {kind}" for kind, count in (+kinds).items())
    return f"Applied {counted(kinds.total(), 'decision')} ({new:,} new){': ' * bool(parts)}{parts}."
