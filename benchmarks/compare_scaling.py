"""How long the first model of `compare` takes, by the number of documents and of labels.

.venv/bin/python benchmarks/compare_scaling.py [--keep FOLDER]

The documents are invented, so this says nothing about quality.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from child_process import seconds_and_peak_bytes

from longdoc.base.host import cpu_name, granted_cores

# Documents, words in each, and labels.
SIZES = [(1000, 1000, 5), (10_000, 1000, 5), (5000, 300, 1000)]
_WORDS = 50_000


def invented(documents: int, words: int, labels: int) -> pd.DataFrame:
    """Words follow Zipf's law. A label adds three words, drawn from six of its own."""
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, _WORDS + 1)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    names = np.array(
        ["".join(rng.choice(letters, 2 + min(n // 20, 5))) for n in range(_WORDS)], object
    )
    drawn, given = (
        rng.choice(_WORDS, (documents, words), p=weights / weights.sum()),
        np.arange(documents) % labels,
    )
    cues = rng.integers(200, _WORDS, (labels, 6))[
        given[:, None], rng.integers(6, size=(documents, 3))
    ]
    np.put_along_axis(drawn, rng.integers(words, size=cues.shape), cues, axis=1)
    texts = [" ".join(names[row]) for row in drawn]
    return pd.DataFrame({"text": texts, "label": [f"label {n}" for n in given]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder for the models and reports")
    keep = parser.parse_args().keep
    print(f"{cpu_name()}, {granted_cores()} cores, --methods ngram\n")
    print("| documents | words | labels | fit, s | all, s | peak GB |\n|" + "---:|" * 6)
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            name = "x".join(map(str, size))
            file, out = Path(scratch, f"{name}.parquet"), (keep or Path(scratch)) / name
            invented(*size).to_parquet(file)
            command = [sys.executable, "-m", "longdoc", "compare", str(file), f"--out={out}"]
            seconds, peak = seconds_and_peak_bytes([*command, "--methods=ngram"])
            fit = json.loads((out / "schedule.json").read_text())["done"][0]["seconds"]
            cells = *(f"{n:,}" for n in size), f"{fit:.0f}", f"{seconds:.0f}", f"{peak / 1e9:.1f}"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
