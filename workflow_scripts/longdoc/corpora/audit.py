"""Checks a prepared corpus. The findings are counts, and hold no text."""

from collections import Counter
from itertools import combinations
from typing import Any

from longdoc.corpora.documents import Corpus
from longdoc.study.catalog import SPLITS, CorpusInfo


def _overlaps(corpus: Corpus) -> list[dict[str, Any]]:
    """For each pair of splits, how many documents of the later one are in the earlier."""
    ids = {split: [doc.id for doc in docs] for split, docs in corpus.splits.items()}
    # Only a document that shares its group can be a duplicate.
    sizes = Counter(group for groups in corpus.groups.values() for group in groups)
    suspects = corpus.splits | {
        split: [doc for doc, n in zip(corpus.splits[split], groups, strict=True) if sizes[n] > 1]
        for split, groups in corpus.groups.items()
    }
    # Hashes avoid a second copy of the corpus. Empty documents are counted separately.
    texts = {
        split: [hash(words) for doc in docs if (words := " ".join(doc.text.split()))]
        for split, docs in suspects.items()
    }
    found = []
    for earlier, later in combinations(corpus.splits, 2):
        if earlier.startswith("test"):
            continue  # overlap between test sets leaks nothing
        by_id, by_text = (sum(map(set(k[earlier]).__contains__, k[later])) for k in (ids, texts))
        if by_id or by_text:
            found.append({"split": later, "also_in": earlier, "by_id": by_id, "by_text": by_text})
    return found


def audit(corpus: Corpus, info: CorpusInfo) -> dict[str, Any]:
    in_train = {label for document in corpus.splits["train"] for label in document.labels}
    counts = (*(len(corpus.splits[split]) for split in SPLITS), len(corpus.labels))
    return {
        "as_published": None if info.published is None else counts == info.published,
        "labels_unseen_in_train": len(set(corpus.labels) - in_train),
        "empty": {
            s: sum(not doc.text.strip() for doc in docs) for s, docs in corpus.splits.items()
        },
        "overlaps": _overlaps(corpus),
    }
