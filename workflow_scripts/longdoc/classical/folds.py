"""Folds for cross-validation: stratified, with each group of documents kept whole."""

from collections import Counter

import numpy as np


def fold_numbers(gold: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each document's fold, from 0. With fewer than `count` groups, each is a fold of its own.

    Rarest labels first, a group goes to the fold that has the fewest documents of its rarest
    label. scikit-learn's StratifiedGroupKFold does this for one label a document only.
    """
    distinct, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows, labels = np.nonzero(gold)
    frequency = np.bincount(labels, minlength=gold.shape[1]).tolist()
    labels_of: list[Counter[int]] = [Counter() for _ in distinct]
    for group, label in zip(group_of[rows].tolist(), labels.tolist(), strict=True):
        labels_of[group][label] += 1
    # The groups with no label come last, and even out the folds' sizes.
    unlabelled = (len(gold) + 1, -1)
    rarest = [
        min(((frequency[label], label) for label in found), default=unlabelled)
        for found in labels_of
    ]
    shuffled = np.random.RandomState(0).permutation(len(distinct)).tolist()
    held: list[Counter[int]] = [Counter() for _ in range(count)]
    filled, fold_of = [0] * count, np.zeros(len(distinct), int)
    for group in sorted(shuffled, key=lambda group: (rarest[group], -sizes[group])):
        label = rarest[group][1]
        _, _, fold = min((held[fold][label], filled[fold], fold) for fold in range(count))
        fold_of[group] = fold
        held[fold].update(labels_of[group])
        filled[fold] += int(sizes[group])
    return fold_of[group_of]


def sample_of_groups(groups: np.ndarray, share: float) -> np.ndarray:
    """Which documents are in a random share of the groups. A larger share holds a smaller one."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    return np.random.RandomState(1).permutation(len(distinct))[group_of] < share * len(distinct)
