"""Checks a machine's driver and GPUs against torch's build."""

import re
import shutil
from collections.abc import Iterator
from typing import Any

from longdoc.base import isolation
from longdoc.base.gpus import nvidia_smi
from longdoc.campaign.environments import CUDA_BUILDS
from longdoc.diagnostics.doctor.findings import Check, failed, ok, skipped
from longdoc.errors import LongdocError


def survey(python: str | None) -> dict[str, Any]:
    """Return what can be learnt of the driver, the GPUs and the torch that `python` trains with."""
    facts: dict[str, Any] = {}
    try:
        # One at a time, since an old driver does not know compute_cap.
        for field in ("driver_version", "name", "compute_cap"):
            facts[field] = nvidia_smi(field)
    except LongdocError as error:
        facts["nvidia_error"] = str(error)
    if python:
        try:
            facts["torch"] = isolation.call(python, "longdoc.base.gpus:torch_build")
        except LongdocError as error:
            facts["torch_error"] = str(error)
    return facts


def has_kernels(architectures: list[str], capability: tuple[int, ...]) -> bool:
    """Return whether a build for these architectures runs on a GPU of this compute capability."""
    # Machine code runs on later GPUs of its own generation, and PTX on any later GPU.
    for kind, major, minor, only in re.findall(
        r"(sm|compute)_(\d+)(\d)(a?)", " ".join(architectures)
    ):
        built = int(major), int(minor)
        runs_later = not only and (kind == "compute" or built[0] == capability[0])
        if built == capability or (built < capability and runs_later):
            return True
    return False


def _use_build(cuda: int, on_cluster: bool) -> str:
    if on_cluster:
        return f"Set `cluster.cuda: {cuda}` in the config."
    return f"Install torch's CUDA {cuda} build."


def _driver(version: str, cuda: int, on_cluster: bool) -> Check:
    major, oldest = int(version.partition(".")[0]), CUDA_BUILDS[cuda].least_driver
    detail = f"The driver is {version}, and torch's CUDA {cuda} build needs {oldest} or later."
    if major >= oldest:
        return ok("GPU driver", detail)
    fix = _use_build(12, on_cluster)
    if major < CUDA_BUILDS[12].least_driver:
        fix = f"Have the driver updated to {CUDA_BUILDS[12].least_driver} or later"
        fix += ", or choose another cluster.gpu_partition." if on_cluster else "."
    return failed("GPU driver", detail, fix)


def _gpu(model: str, stated: str, cuda: int, built_for: list[str], on_cluster: bool) -> Check:
    if not re.fullmatch(r"\d+\.\d+", stated):
        return skipped("GPU", f"nvidia-smi gives no compute capability for {model}.")
    capability = tuple(map(int, stated.split(".")))
    built_for = built_for or [f"sm_{a}{b}" for a, b in CUDA_BUILDS[cuda].capabilities]
    offer = " ".join(built_for)
    detail = f"{model} has compute capability {stated}. torch's CUDA {cuda} build is for {offer}."
    if has_kernels(built_for, capability):
        return ok("GPU", detail)
    for other, build in CUDA_BUILDS.items():
        if other != cuda and build.runs_on(*capability):
            return failed("GPU", detail, _use_build(other, on_cluster))
    keys = ", by cluster.gpu_type, cluster.constraint or cluster.gpu_partition" * on_cluster
    return failed("GPU", detail, f"Choose another GPU{keys}.")


def judge(facts: dict[str, Any], cuda: int, on_cluster: bool, required: bool) -> Iterator[Check]:
    """Yield checks of what `survey` returned. A missing GPU fails only if it is `required`."""
    absent = failed if required else skipped
    fix = "Check cluster.gpu_partition, cluster.gpu_flag and cluster.setup." * on_cluster
    torch, findings = facts.get("torch", {}), []
    if "driver_version" in facts:
        findings.append(_driver(facts["driver_version"][0], cuda, on_cluster))
        names = facts.get("name", ["The GPU"])
        gpus = zip(names, facts.get("compute_cap", [""] * len(names)), strict=False)
        built_for = torch.get("architectures", [])
        findings += [_gpu(*gpu, cuda, built_for, on_cluster) for gpu in dict.fromkeys(gpus)]
    elif torch.get("devices"):
        findings.append(skipped("GPU driver", f"torch sees a GPU, but {facts['nvidia_error']}."))
    else:
        findings.append(absent("GPU", f"No GPU is seen: {facts['nvidia_error']}.", fix))
    yield from findings
    if "torch_error" in facts:
        cause = f"torch does not load: {facts['torch_error']}"
        yield failed("torch", cause, "Check that the environments are on a shared disk.")
    elif not torch:
        yield skipped("torch", "It needs the train environment.")
    elif torch["devices"]:
        yield ok("torch", f"torch {torch['version']} sees {torch['devices']} GPU(s).")
    elif all(finding.status == "ok" for finding in findings):  # else the cause is named already
        cause = f"nvidia-smi sees a GPU, and torch {torch['version']} does not."
        yield absent("torch", cause, fix or "Check CUDA_VISIBLE_DEVICES.")


def check_own_gpu(python: str) -> Iterator[Check]:
    """Check this machine's GPU. If torch cannot use it, training quietly falls back to the CPU."""
    if not shutil.which("nvidia-smi"):
        yield skipped("GPU", "This machine has no NVIDIA driver.")
        return
    facts = survey(python)
    cuda = int((facts.get("torch", {}).get("cuda") or "0").partition(".")[0])
    if cuda in CUDA_BUILDS:
        yield from judge(facts, cuda, on_cluster=False, required=False)
    else:
        yield skipped("GPU", "This torch is built for neither CUDA 12 nor CUDA 13.")
