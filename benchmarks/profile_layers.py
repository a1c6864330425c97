"""Where longdoc's own time goes on a CPU, in cases of `longdoc bench`.

OMP_NUM_THREADS=1 .venv/bin/python benchmarks/profile_layers.py CASE... [--layers N] [--operations]
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from longdoc.base.host import prepare_for_torch

# The first kind that matches an operation's name counts.
KINDS = {
    "dense products": ("aten::mm", "aten::addmm", "_linear_pointwise"),
    "attention's products": ("bmm", "_scaled_dot_product"),
    "softmax": ("softmax",),
    "GELU": ("gelu",),
    "layer norm": ("layer_norm",),
    "optimiser": ("adamw", "_foreach", "vector_norm", "Optimizer"),
    "dropout masks and tile loops": ("_TiledAttention", "_Dropout"),
    "casts, copies and gathers": ("copy", "fill", "index", "cat", "embedding"),
    "sums and scaling": ("add", "sum", "mul", "neg"),
}


def shares(work: Callable[[], Any], by_kind: bool) -> dict[str, float]:
    from torch.profiler import profile

    work()
    with profile() as recorded:
        work()
    times: Counter[str] = Counter()
    for operation in recorded.key_averages():
        kinds = (kind for kind, parts in KINDS.items() if any(p in operation.key for p in parts))
        times[next(kinds, "other") if by_kind else operation.key] += operation.self_cpu_time_total
    largest = {name: round(each / times.total(), 3) for name, each in times.most_common(16)}
    return {"seconds": round(times.total() / 1e6, 2), **largest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--operations", action="store_true", help="do not group them by kind")
    given = parser.parse_args()
    prepare_for_torch()
    from longdoc.diagnostics.bench.cases import CASES, OURS
    from longdoc.diagnostics.bench.contenders import Shape, build_contender
    from longdoc.neural.device import precision_of, start_accelerator

    accelerator, cases = start_accelerator(), {}
    for case in given.cases:
        contender = build_contender(OURS, CASES[case], Shape(given.layers), accelerator)
        cases[case] = {m: shares(work, not given.operations) for m, work in contender.work.items()}
    record = {"format": 1, "precision": precision_of(accelerator), "layers": given.layers}
    print(json.dumps(record | {"shares": cases}, indent=1))


if __name__ == "__main__":
    main()
