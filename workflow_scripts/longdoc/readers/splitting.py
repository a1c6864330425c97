"""Makes the splits that were not given: seeded, stratified, and with related documents together."""

from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from longdoc.base.limits import SPLITS
from longdoc.errors import LongdocError
from longdoc.readers.collection import Collection
from longdoc.readers.documents import Corpus

_SHARES = {"train": 0.7, "dev": 0.15, "test": 0.15}


def _clusters(collection: Collection, members: list[int]) -> list[list[int]]:
    """Cluster the documents that share a text or a group, directly or through other documents."""
    first: dict[int | str, int] = {}
    links = [
        (place, first.setdefault(link_key, place))
        for place, index in enumerate(members)
        for link_key in (collection.text_numbers[index], collection.groups[index])
        if link_key != ""
    ]
    graph = sparse.coo_array((np.ones(len(links)), np.array(links).T), (len(members),) * 2)
    clusters = defaultdict(list)
    for index, cluster in zip(members, connected_components(graph, directed=False)[1], strict=True):
        clusters[cluster].append(index)
    return list(clusters.values())


def group_numbers(collection: Collection) -> list[int]:
    """Return a number for each document, shared by its duplicates and its group."""
    everyone = list(range(len(collection.documents)))
    numbers = {i: n for n, cluster in enumerate(_clusters(collection, everyone)) for i in cluster}
    return [numbers[index] for index in everyone]


def _assign(
    collection: Collection, clusters: list[list[int]], splits: list[str]
) -> dict[str, list[list[int]]]:
    """Assign each cluster to the split furthest below its share, label by label, rarest first."""
    counts, strata = collection.label_counts, defaultdict(list)
    for number in np.random.RandomState(0).permutation(len(clusters)):
        labels = (label for i in clusters[number] for label in collection.documents[i].labels)
        strata[min(((counts[label], label) for label in labels), default=(0, ""))].append(
            clusters[number]
        )
    assigned: dict[str, list[list[int]]] = {split: [] for split in splits}
    shares = {split: _SHARES[split] for split in splits[1:]}
    shares["train"] = 1 - sum(shares.values())
    deficit = dict.fromkeys(splits, 0.0)
    for stratum in sorted(strata):
        for place, cluster in enumerate(strata[stratum]):
            deficit = {split: deficit[split] + shares[split] * len(cluster) for split in splits}
            # A label's first cluster goes to the training set, so that the label can be learned.
            split = max(splits, key=deficit.__getitem__) if place else "train"
            assigned[split].append(cluster)
            deficit[split] -= len(cluster)
    for split in splits[1:]:
        if not assigned[split] and len(assigned["train"]) > 1:
            assigned[split].append(assigned["train"].pop())
    return assigned


def split_collection(collection: Collection) -> Corpus:
    given = [split or "train" for split in collection.given_splits]
    members = {split: [i for i, name in enumerate(given) if name == split] for split in SPLITS}
    wanted = [split for split in SPLITS[1:] if not members[split]]
    if members["train"] and wanted:
        assigned = _assign(collection, _clusters(collection, members["train"]), ["train", *wanted])
        members |= {
            split: sorted(i for cluster in clusters for i in cluster)
            for split, clusters in assigned.items()
        }
    for split, indices in members.items():
        if not indices:
            raise LongdocError(
                f"{collection.source}: no document is left for the {split} split. Duplicates, and "
                "the rows of one group, stay together. Add documents, or choose a finer --group."
            )
    group_of = group_numbers(collection)
    return Corpus(
        {s: [collection.documents[i] for i in indices] for s, indices in members.items()},
        groups={s: [group_of[i] for i in indices] for s, indices in members.items()},
    )
