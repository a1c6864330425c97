"""Where longdoc's own time goes on a CPU, in cases of `longdoc bench` with three layers.

OMP_NUM_THREADS=1 THP_MEM_ALLOC_ENABLE=1 .venv/bin/python benchmarks/profile_layers.py CASE...
"""

import sys
from collections import defaultdict

from torch.profiler import profile

from longdoc.bench.cases import CASES, OURS
from longdoc.bench.contenders import Shape, build_contender
from longdoc.training.device import start_accelerator

KINDS = {
    **dict.fromkeys(("aten::mm", "aten::addmm", "mkldnn::_linear_pointwise"), "dense products"),
    **dict.fromkeys(("aten::bmm", "aten::baddbmm"), "attention's products"),
    "aten::_scaled_dot_product_flash_attention_for_cpu": "attention's products",
}


def main() -> None:
    accelerator = start_accelerator("fp32")
    for case in sys.argv[1:]:
        contender = build_contender(OURS, CASES[case], Shape(layers=3), accelerator)
        contender.warm_up()
        for mode, work in contender.work.items():
            with profile() as recorded:
                work()
            times: dict[str, float] = defaultdict(float)
            for operation in recorded.key_averages():
                times[KINDS.get(operation.key, operation.key)] += operation.self_cpu_time_total
            largest = sorted(times, key=times.__getitem__, reverse=True)[:5]
            shares = (f"{kind} {times[kind] / sum(times.values()):.0%}" for kind in largest)
            print(f"{case}, {mode}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
