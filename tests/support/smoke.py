"""Writes what configs/smoke.yaml reads: `python -m support.smoke results/smoke`."""

import sys
from pathlib import Path

from support import sources
from support.models import save_backbone


def write_smoke_inputs(folder):
    sources.everything(folder / "raw")
    for kind in ("bert", "longformer", "big_bird", "modernbert"):
        save_backbone(folder / "models" / kind, kind)


if __name__ == "__main__":
    write_smoke_inputs(Path(sys.argv[1]))
