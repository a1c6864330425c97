"""The CMU Book Summary corpus (Bamman and Smith 2013), singly and in pairs."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from longdoc.errors import LongdocError
from longdoc.papers.corpora.archives import REPLACE_HINT, decoded, numbered_lines, only_member
from longdoc.readers.documents import Corpus, Document

_COLUMNS = 7
_MIN_WORDS = 10


def all_books(path: Path) -> Iterator[Document]:
    """Yield every book, with or without genres."""
    for number, line in numbered_lines(decoded(path, only_member(path, r"booksummaries\.txt$"))):
        cells = line.split("\t")
        if len(cells) != _COLUMNS:
            raise LongdocError(
                f"{path}, line {number}: expected {_COLUMNS} tab-separated columns, "
                f"and found {len(cells)}. {REPLACE_HINT}"
            )
        wikipedia_id, *_, genres, summary = cells
        try:
            labels = sorted({str(name) for name in json.loads(genres.strip() or "{}").values()})
        except (ValueError, AttributeError) as error:
            raise LongdocError(
                f"{path}, line {number}, column 6: the genres are not a JSON object. {REPLACE_HINT}"
            ) from error
        yield Document(wikipedia_id, summary, labels)


def read(summaries: Path) -> Corpus:
    books = [b for b in all_books(summaries) if b.labels and len(b.text.split()) >= _MIN_WORDS]
    rows = pd.Series(range(len(books)))
    train = rows.sample(frac=0.8, random_state=22)
    rest = rows.drop(train.index)
    dev = rest.sample(frac=0.5, random_state=22)
    splits = {"train": train, "dev": dev, "test": rest.drop(dev.index)}
    return Corpus({split: [books[row] for row in chosen] for split, chosen in splits.items()})


def paired(corpus: Corpus) -> Corpus:
    def pair(first: Document, second: Document) -> Document:
        labels = sorted({*first.labels, *second.labels})
        # A summary begins with a space, so no separator is needed.
        return Document(f"{first.id}+{second.id}", first.text + second.text, labels)

    splits = {s: list(map(pair, docs[::2], docs[1::2])) for s, docs in corpus.splits.items()}
    return Corpus(splits, corpus.labels)


def read_paired(summaries: Path) -> Corpus:
    return paired(read(summaries))
