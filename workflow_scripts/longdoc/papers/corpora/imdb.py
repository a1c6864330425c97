"""The demo corpus: the IMDb reviews (Maas et al. 2011) that exceed 512 tokens."""

import csv
import io
from pathlib import Path

import numpy as np

from longdoc.base.limits import LONG_TOKENS
from longdoc.errors import LongdocError
from longdoc.papers.corpora.archives import REPLACE_HINT, decoded, only_member
from longdoc.readers.documents import Corpus, Document

_LABELS = {"0": "negative", "1": "positive"}


def all_reviews(path: Path) -> list[Document]:
    content = decoded(path, only_member(path, r"combined_movie_reviews\.csv$"))
    rows = csv.DictReader(io.StringIO(content, newline=""), strict=True)
    reviews: dict[str, Document] = {}
    try:
        for number, row in enumerate(rows):
            if row["source"] is None:
                raise csv.Error("the row is truncated")
            if row["source"] == "imdb":
                text = row["text"].replace("<br />", "\n")
                reviews.setdefault(text, Document(str(number), text, [_LABELS[row["label"]]]))
    except (csv.Error, KeyError) as error:
        raise LongdocError(
            f"{path}, line {rows.line_num}: expected text, label (0 or 1) and source ({error}). "
            f"{REPLACE_HINT}"
        ) from error
    return list(reviews.values())


def read(reviews: Path, tokenizer: Path) -> Corpus:
    from tokenizers import Tokenizer

    # A token averages four characters, so short reviews can be dropped without tokenising them.
    candidates = [review for review in all_reviews(reviews) if len(review.text) > 2 * LONG_TOKENS]
    encoded = Tokenizer.from_file(str(tokenizer)).encode_batch_fast([r.text for r in candidates])
    long = [r for r, tokens in zip(candidates, encoded, strict=True) if len(tokens) > LONG_TOKENS]
    long = [long[i] for i in np.random.RandomState(0).permutation(len(long))]
    dev_start, test_start = round(len(long) * 0.6), round(len(long) * 0.75)
    return Corpus(
        {"train": long[:dev_start], "dev": long[dev_start:test_start], "test": long[test_start:]}
    )
