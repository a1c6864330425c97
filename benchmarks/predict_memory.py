"""Peak memory of `longdoc predict` on 10,000 and on 100,000 invented documents.

.venv/bin/python benchmarks/predict_memory.py MODEL [WORDS_PER_DOCUMENT]
"""

import random
import sys
import tempfile
from pathlib import Path

from child_process import seconds_and_peak_bytes

WORDS = [f"{start}{end}" for start in ("re", "in", "de", "con") for end in ("form", "duce", "fer")]


def main() -> None:
    model, words = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 100
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            file = Path(folder, "documents.csv")
            with file.open("w") as opened:
                opened.write("id,text\n")
                for number in range(count):
                    opened.write(f"{number},{' '.join(rng.choices(WORDS, k=words))}\n")
            command = [sys.executable, "-m", "longdoc", "predict", model, str(file)]
            print(f"{count:,} documents: {seconds_and_peak_bytes(command)[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
