"""Reads a user's documents: all of them with their labels, or their texts as a stream."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from longdoc.corpora.documents import Document, number_duplicates
from longdoc.corpora.user import columns, names
from longdoc.corpora.user.exports.tools import Tool, is_own_column, tool_of
from longdoc.corpora.user.formats import joined, open_table
from longdoc.corpora.user.held_out import check_held_out
from longdoc.corpora.user.labelling import find_labels
from longdoc.corpora.user.labels import as_text
from longdoc.corpora.user.remarks import Remarks, Skip
from longdoc.corpora.user.rows import SAMPLE, Row, Table
from longdoc.errors import LongdocError
from longdoc.study.catalog import MAX_LABELS, Task
from longdoc.study.schema import FileOptions


@dataclass
class Collection:
    source: str
    documents: list[Document]
    given_splits: list[str | None]
    groups: list[str]
    skipped: list[tuple[str, str]]  # place and reason
    text_columns: list[str]
    label_columns: list[str]
    guessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    named_files: list[Path] = field(default_factory=list)  # by its sheets of labels

    @property
    def label_counts(self) -> Counter[str]:
        return Counter(label for document in self.documents for label in document.labels)

    @cached_property
    def text_numbers(self) -> list[int]:
        """A number for each document, which its duplicates share."""
        return number_duplicates([document.text for document in self.documents])

    @property
    def task(self) -> Task:
        if any(len(document.labels) != 1 for document in self.documents):
            return "multilabel"
        return "binary" if len(self.label_counts) == 2 else "multiclass"


def _layout(source: str, table: Table, options: FileOptions) -> tuple[Tool | None, list[str]]:
    """The annotation tool that wrote the table, if any, and the columns of text."""
    sample = list(islice((row for row in table.rows() if not row.skip), SAMPLE))
    if not sample:
        raise LongdocError(f"{source} holds no documents. Add rows, or text files, to it.")
    tool = tool_of(table.columns, sample)
    free = [column for column in table.columns if options.text or not is_own_column(tool, column)]
    return tool, columns.text_columns(source, free or table.columns, sample, options.text)


def stream_texts(source: str, options: FileOptions) -> Iterator[tuple[Row, str, str]]:
    """Each row, its ID and its text. Without an ID column, documents are numbered from 1."""
    table = open_table(source, options)
    _, texts = _layout(source, table, options)
    id_column, number = columns.id_column(table.columns), 0
    for row in table.rows():
        number += not row.skip
        yield (
            row,
            as_text(row.cells.get(id_column or "")) or str(number),
            columns.text_of(row, texts),
        )
    for note in table.notes:
        print(f"warning: {note}", file=sys.stderr)


def _split_of(row: Row, column: str | None) -> str | None:
    if row.split or not column:
        return row.split
    value = as_text(row.cells.get(column))
    if names.key(value) not in names.SPLIT_NAMES:
        raise LongdocError(
            f"{row.place}, column '{column}': '{value[:40]}' is not train, dev or test. Correct "
            "it, or rename the column to have splits made."
        )
    return names.SPLIT_NAMES[names.key(value)]


def _check_labels(collection: Collection) -> None:
    count = len(collection.label_counts)
    where = f"{collection.source}, column '{collection.label_columns[0]}'"
    if count > MAX_LABELS:
        raise LongdocError(
            f"{where}: {count:,} different labels, and the limit is {MAX_LABELS:,}. Check that "
            "this is the column of labels (--label), or keep the common ones."
        )
    if count < 2:
        raise LongdocError(
            f"{where}: {count} label(s) among {len(collection.documents)} documents with text and "
            "a label. Classification needs two or more. Check --text and --label."
        )


def read_collection(options: FileOptions, is_for_training: bool = True) -> Collection:
    source = options.path
    assert source is not None
    table = open_table(source, options)
    if extra := [
        (s, open_table(p, options)) for s, p in (("dev", options.dev), ("test", options.test)) if p
    ]:
        table = joined([("train", table), *extra])
    tool, texts = _layout(source, table, options)
    group = options.group and columns.named_column(source, table.columns, "--group", options.group)
    split = next((column for column in table.columns if names.key(column) in names.SPLIT), None)
    split = None if split and names.key(split) in map(names.key, options.label) else split

    rows, contents, skipped = [], [], []
    for order, row in enumerate(table.rows()):
        text = columns.text_of(row, texts)
        if row.skip or not text:
            skipped.append((order, row.place, row.skip or "its text is empty"))
        else:
            rows.append(row._replace(cells={k: v for k, v in row.cells.items() if k not in texts}))
            contents.append((order, text))
    taken = [*texts, *filter(None, (group, split))]
    remarks = Remarks(table.guessed | ({"export": tool} if tool else {}), list(table.notes))
    found, outcomes = find_labels(
        source, tool, table.columns, taken, rows, [text for _, text in contents], options, remarks
    )
    splits = [
        row.split if isinstance(labels, Skip) else _split_of(row, split)
        for row, labels in zip(rows, outcomes, strict=True)
    ]
    outcomes = check_held_out(source, outcomes, splits, remarks)

    id_column = columns.id_column([column for column in table.columns if column not in found])
    ids = [as_text(row.cells.get(id_column or "")) for row in rows]
    # An export repeats a document's ID in the row of each of its annotations.
    is_by_annotation = tool in ("Label Studio (flat)", "Prodigy")
    keys = [
        (row.split, id_)
        for row, id_, labels in zip(rows, ids, outcomes, strict=True)
        if not (is_by_annotation and isinstance(labels, Skip))
    ]
    if not all(ids) or len(set(keys)) < len(keys):
        ids = [str(number) for number in range(1, len(rows) + 1)]
    collection = Collection(source, [], [], [], [], texts, found, remarks.guessed, remarks.notes)
    collection.named_files = sorted(set(table.named_files))
    for row, id_, (order, text), labels, given in zip(
        rows, ids, contents, outcomes, splits, strict=True
    ):
        if isinstance(labels, Skip):
            skipped.append((order, row.place, labels.reason))
            continue
        collection.documents.append(
            Document(f"{row.split}/{id_}" if row.split else id_, text, labels)
        )
        collection.given_splits.append(given)
        collection.groups.append(as_text(row.cells.get(group or "")))
    sizes = Counter(len(document.labels) for document in collection.documents)
    if sizes.keys() == {0, 1}:
        collection.notes.append(
            f"The task is multilabel only because {sizes[0]:,} document(s) have an empty set of "
            "labels. If they are not labelled yet, remove them."
        )
    collection.skipped = [(place, reason) for _, place, reason in sorted(skipped)]
    if is_for_training:
        _check_labels(collection)
    return collection
