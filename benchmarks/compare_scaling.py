"""How long the first model of `compare` takes, by the number of documents and of labels.

.venv/bin/python benchmarks/compare_scaling.py [DOCUMENTSxWORDSxLABELS ...] [--keep FOLDER]

The documents are invented, so this says nothing about quality.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from child_process import seconds_and_peak_bytes

from longdoc.base.host import cpu_name, granted_cores

# Documents, words in each, and labels.
SIZES = [
    "1000x1000x5",
    "10000x1000x5",
    "4500x700x427",
    "45000x700x4271",
    "2000x700x1000",
    "20000x700x10000",
]
_WORDS = 50_000


def invented(documents: int, words: int, labels: int) -> pd.DataFrame:
    """Words follow Zipf's law. A label adds three words, drawn from six of its own.

    With over 100 labels, they follow that law too, and a document has up to five.
    """
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, _WORDS + 1)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    names = np.array(
        ["".join(rng.choice(letters, 2 + min(n // 20, 5))) for n in range(_WORDS)], object
    )
    drawn = rng.choice(_WORDS, (documents, words), p=weights / weights.sum())
    given, shares = (np.arange(documents) % labels)[:, None], weights[9 : 9 + labels]
    if labels > 100:
        given = np.c_[given, rng.choice(labels, (documents, 4), p=shares / shares.sum())]
    own = rng.integers(200, _WORDS, (labels, 6))
    cues = own[given.repeat(3, 1), rng.integers(6, size=(documents, 3 * given.shape[1]))]
    np.put_along_axis(drawn, rng.integers(words, size=cues.shape), cues, axis=1)
    cells = [[f"label {n}" for n in row] for row in given]
    return pd.DataFrame({"text": [" ".join(names[row]) for row in drawn], "label": cells})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--keep", type=Path, help="a new folder for the models and reports")
    given = parser.parse_args()
    print(f"{cpu_name()}, {granted_cores()} cores\n")
    print("| documents | words | labels | first model and report, seconds | peak GB |")
    print("|" + "---:|" * 5)
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.sizes:
            size = list(map(int, name.split("x")))
            file, out = Path(scratch, f"{name}.parquet"), (given.keep or Path(scratch)) / name
            invented(*size).to_parquet(file)
            command = [sys.executable, "-m", "longdoc", "compare", str(file), f"--out={out}"]
            seconds, peak = seconds_and_peak_bytes(command, until=out / "report.html")
            cells = *(f"{n:,}" for n in size), f"{seconds:.0f}", f"{peak / 1e9:.1f}"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
