"""Time and memory to read a folder of ten-page PDFs, the first time and from the cache.

The files are synthetic: about 5,000 words each, in one standard font, with no images.
"""

import argparse
import os
import random
import resource
import string
import sys
import tempfile
from pathlib import Path

from child_process import seconds_and_peak_bytes
from joblib import cpu_count

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.documents import pdf

# The peer: one process that only asks PDFium for each page's text.
PDFIUM_ALONE = """
import pathlib, sys, pypdfium2
for file in pathlib.Path(sys.argv[1]).rglob("*.pdf"):
    with pypdfium2.PdfDocument(file) as document:
        [page.get_textpage().get_text_range() for page in document]
"""
# How `predict` reads, without a model.
STREAM = """
import sys
from longdoc.readers.collection import stream_texts
from longdoc.study.schema import FileOptions
for _ in stream_texts(sys.argv[1], FileOptions()): pass
"""


def write_pdfs(folder: Path, count: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    lines = [" ".join(rng.choices(words, k=11)) for _ in range(20_000)]
    for number in range(count):
        file = folder / f"class{number % 4}" / f"{number}.pdf"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pdf(*(rng.choices(lines, k=45) for _ in range(10))))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="how many PDFs")
    parser.add_argument("--no-peer", action="store_true", help="leave out PDFium alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch, "documents"), Path(scratch, "cache")
        write_pdfs(folder, options.count)
        os.environ["LONGDOC_TEXT_CACHE"] = str(cache)
        commands = {
            "inspect, first": ["-m", "longdoc", "inspect"],
            "inspect, second": ["-m", "longdoc", "inspect"],
            "streamed, cached": ["-c", STREAM],
        } | ({} if options.no_peer else {"PDFium alone": ["-c", PDFIUM_ALONE]})
        print(f"{options.count:,} PDFs on {cpu_count()} cores")
        print(f"{'':18}{'wall s':>8}{'CPU s':>8}{'largest process, MB':>22}")
        for name, arguments in commands.items():
            before = cpu_seconds()
            seconds, peak = seconds_and_peak_bytes([sys.executable, *arguments, str(folder)])
            print(
                f"{name:18}{seconds:8.1f}{cpu_seconds() - before:8.1f}{peak / 1e6:22.0f}",
                flush=True,
            )
        print(f"cache: {sum(file.stat().st_size for file in cache.glob('*/*')) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
