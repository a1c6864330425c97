"""Makes the splits that were not given: seeded, stratified, and with related documents together."""

import hashlib
import unicodedata
from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from longdoc.corpora.documents import Corpus
from longdoc.corpora.user.collection import Collection
from longdoc.errors import LongdocError
from longdoc.study.catalog import SPLITS

_SHARES = {"train": 0.7, "dev": 0.15, "test": 0.15}


def fingerprint(text: str) -> bytes:
    """The same for texts that differ only in case, white space and the spelling of accents."""
    words = unicodedata.normalize("NFC", text).casefold().split()
    return hashlib.blake2b(" ".join(words).encode(), digest_size=16).digest()


def _families(collection: Collection, members: list[int]) -> list[list[int]]:
    """Documents linked by their text or their group, however indirectly."""
    first: dict[bytes | str, int] = {}
    links = [
        (place, first.setdefault(tie, place))
        for place, index in enumerate(members)
        for tie in (fingerprint(collection.documents[index].text), collection.groups[index])
        if tie
    ]
    graph = sparse.coo_array((np.ones(len(links)), np.array(links).T), (len(members),) * 2)
    families = defaultdict(list)
    for index, family in zip(members, connected_components(graph, directed=False)[1], strict=True):
        families[family].append(index)
    return list(families.values())


def _deal(
    collection: Collection, families: list[list[int]], splits: list[str]
) -> dict[str, list[list[int]]]:
    """Label by label, rarest first, each family goes to the split that is furthest behind."""
    counts, strata = collection.label_counts, defaultdict(list)
    for number in np.random.RandomState(0).permutation(len(families)):
        labels = (label for i in families[number] for label in collection.documents[i].labels)
        strata[min(((counts[label], label) for label in labels), default=(0, ""))].append(
            families[number]
        )
    dealt: dict[str, list[list[int]]] = {split: [] for split in splits}
    shares = {split: _SHARES[split] for split in splits[1:]}
    shares["train"] = 1 - sum(shares.values())
    behind = dict.fromkeys(splits, 0.0)
    for stratum in sorted(strata):
        for place, family in enumerate(strata[stratum]):
            behind = {split: behind[split] + shares[split] * len(family) for split in splits}
            # A label's first family goes to train, so that the label can be learned.
            split = max(splits, key=behind.__getitem__) if place else "train"
            dealt[split].append(family)
            behind[split] -= len(family)
    for split in splits[1:]:
        if not dealt[split] and len(dealt["train"]) > 1:
            dealt[split].append(dealt["train"].pop())
    return dealt


def split_collection(collection: Collection) -> Corpus:
    given = [split or "train" for split in collection.given_splits]
    members = {split: [i for i, name in enumerate(given) if name == split] for split in SPLITS}
    wanted = [split for split in SPLITS[1:] if not members[split]]
    if members["train"] and wanted:
        dealt = _deal(collection, _families(collection, members["train"]), ["train", *wanted])
        members |= {
            split: sorted(i for family in found for i in family) for split, found in dealt.items()
        }
    for split, indices in members.items():
        if not indices:
            raise LongdocError(
                f"{collection.source}: no document is left for the {split} split. Duplicates, and "
                "the rows of one group, stay together. Add documents, or choose a finer --group."
            )
    return Corpus({s: [collection.documents[i] for i in indices] for s, indices in members.items()})
