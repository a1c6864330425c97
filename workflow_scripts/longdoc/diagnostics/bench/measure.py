"""Times the contenders in turn, and sets the ratios beside the targets."""

import gc
import statistics
import sys
import time
from collections import defaultdict
from typing import Any

import torch
import transformers
from torch import Tensor

from longdoc.diagnostics.bench.cases import CASES, OURS, STOCK, STOCK_ONEDNN, TARGETS
from longdoc.diagnostics.bench.contenders import Contender, Shape, build_contender
from longdoc.neural import device
from longdoc.neural.dense import onednn_is_faster


def _memory(contender: Contender, mode: str, torch_device: torch.device) -> dict[str, float]:
    weights = {p.untyped_storage().data_ptr() for p in contender.model.parameters()}
    saved: dict[int, int] = {}
    most_saved = 0

    def pack(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            saved[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    def unpack(tensor: Tensor) -> Tensor:
        nonlocal most_saved
        if saved:  # a backward pass has begun, so a forward pass is complete
            most_saved = max(most_saved, sum(saved.values()))
            saved.clear()
        return tensor

    contender.model.zero_grad()
    gc.collect()
    device.reset_peak_memory(torch_device)
    before = device.peak_memory_bytes(torch_device)
    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        contender.work[mode]()
    return {
        "peak_bytes": device.peak_memory_bytes(torch_device) - before,
        "saved_bytes": most_saved,
    }


def _docs_per_s(contender: Contender, mode: str, torch_device: torch.device) -> float:
    started = time.perf_counter()
    contender.work[mode]()
    if torch_device.type == "cuda":
        torch.cuda.synchronize(torch_device)
    speed = contender.documents / (time.perf_counter() - started)
    contender.model.zero_grad()
    return speed


def _case(
    name: str, who: list[str], shape: Shape, repeats: int, accelerator: Any
) -> list[dict[str, Any]]:
    contenders = {one: build_contender(one, CASES[name], shape, accelerator) for one in who}
    for contender in contenders.values():
        contender.warm_up()
    turns = [(one, mode) for mode in contenders[OURS].work for one in who]
    # This pass also compiles the kernels, so the timings are those of a run under way.
    memory = {turn: _memory(contenders[turn[0]], turn[1], accelerator.device) for turn in turns}
    speeds = defaultdict(list)
    for one, mode in turns * repeats:
        speeds[one, mode].append(_docs_per_s(contenders[one], mode, accelerator.device))
    return [
        {"case": name, "contender": one, "mode": mode, "documents": contenders[one].documents}
        | {"docs_per_s": statistics.median(each), "each_docs_per_s": each}
        | memory[one, mode]
        for (one, mode), each in speeds.items()
    ]


def _targets(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    figures = {(r["case"], r["contender"], r["mode"], key): r[key] for r in rows for key in r}
    judged = []
    for target in TARGETS:
        if target.numerator in figures and figures.get(target.denominator):
            ratio = figures[target.numerator] / figures[target.denominator]
            met = ratio >= target.bound if target.at_least else ratio <= target.bound
            bound = f"{'≥' if target.at_least else '≤'} {target.bound:g}"
            judged.append({"target": target.text, "bound": bound, "ratio": ratio, "met": met})
    return judged


def run_benchmark(
    cases: list[str], baselines: list[str], layers: int, width: int, repeats: int, precision: str
) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    accelerator = device.start_accelerator(precision)
    shape = Shape(layers, width, scale=1 if accelerator.device.type == "cpu" else 4)
    is_cpu_fp32 = accelerator.device.type == "cpu" and device.precision_of(accelerator) == "fp32"
    rows = []
    for name in cases:
        print(f"timing {name}", file=sys.stderr, flush=True)
        who = [OURS, *(one for one in CASES[name].baselines if one in baselines)]
        who += [STOCK_ONEDNN] * (STOCK in who and is_cpu_fp32 and onednn_is_faster(torch.float32))
        rows += _case(name, who, shape, repeats, accelerator)
    return {
        "format": 1,
        "device": device.device_name(accelerator.device),
        "threads": torch.get_num_threads(),
        "precision": device.precision_of(accelerator),
        "layers": layers,
        "width": width,
        "repeats": repeats,
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "results": rows,
        "targets": _targets(rows),
    }


def as_text(report: dict[str, Any]) -> str:
    lines = [
        f"{report['device']}, {report['threads']} threads, {report['precision']}; "
        f"{report['layers']} layers of width {report['width']}; median of {report['repeats']}.",
        "",
        "| case | mode | contender | documents/s | spread | peak MB | saved MB |",
        "|---|---|---|---:|---:|---:|---:|",
    ]
    for row in report["results"]:
        sizes = " | ".join(f"{row[key] / 1e6:,.0f}" for key in ("peak_bytes", "saved_bytes"))
        names = " | ".join(row[key] for key in ("case", "mode", "contender"))
        spread = (max(row["each_docs_per_s"]) - min(row["each_docs_per_s"])) / row["docs_per_s"]
        lines.append(f"| {names} | {row['docs_per_s']:.3g} | {spread:.0%} | {sizes} |")
    lines += ["", "| ratio | target | measured | met |", "|---|---|---:|---|"]
    lines += [
        "| {target} | {bound} | {ratio:.2f} | {0} |".format("yes" if row["met"] else "no", **row)
        for row in report["targets"]
    ]
    return "\n".join(lines)
