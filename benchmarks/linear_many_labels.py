"""Times `linear` on invented documents of EURLEX's size: 45,000 of them, and 4,271 labels.

.venv/bin/python benchmarks/linear_many_labels.py
"""

import time

import numpy as np
from sklearn.svm import LinearSVC

from longdoc.base.host import granted_cores, peak_resident_bytes
from longdoc.methods.interface import Split
from longdoc.methods.linear import Linear

LABELS, WORDS = 4271, 100_000


def zipf(rng: np.random.Generator, count: int, shift: int, shape: tuple[int, ...]) -> np.ndarray:
    weights = 1 / (np.arange(count) + shift)
    return rng.choice(count, shape, p=weights / weights.sum())


def invented(
    rng: np.random.Generator, count: int, cues: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """550 words and 5 labels a document. Each label adds 4 words, drawn from 10 of its own."""
    labels = zipf(rng, LABELS, 15, (count, 5))
    gold = np.zeros((count, LABELS), bool)
    np.put_along_axis(gold, labels, True, axis=1)
    hints = cues[labels.repeat(4, axis=1), rng.integers(10, size=(count, 20))]
    names = np.array([f"w{number}" for number in range(WORDS)], object)
    return [
        " ".join(names[row]) for row in np.hstack([zipf(rng, WORDS, 1, (count, 530)), hints])
    ], gold


def main() -> None:
    rng = np.random.default_rng(0)
    cues = rng.integers(200, 20_000, (LABELS, 10))
    train, dev = invented(rng, 45_000, cues), invented(rng, 6_000, cues)
    started = time.perf_counter()
    model = Linear.for_task(Linear.defaults, "multilabel", list(map(str, range(LABELS))))
    model.fit(Split("train", lambda: train[0], train[1]), Split("dev", lambda: dev[0], dev[1]), 0)
    print(f"linear, tuning included: {(time.perf_counter() - started) / 60:.1f} minutes")
    print(f"{granted_cores()} cores, {peak_resident_bytes() / 1e9:.1f} GB in the main process")

    rows, cost = model.features.transform(train[0]), model.cost
    sample = train[1][:, 100::200].T
    started = time.perf_counter()
    for wanted in sample:
        LinearSVC(C=cost, dual=True).fit(rows, wanted)
    minutes = (time.perf_counter() - started) / len(sample) * LABELS / 60 / granted_cores()
    print(f"plain LinearSVC, one C, scaled up from {len(sample)} labels: {minutes:.1f} minutes")


if __name__ == "__main__":
    main()
