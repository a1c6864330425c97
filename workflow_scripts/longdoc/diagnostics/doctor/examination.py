"""Runs the checks that a config calls for, the quick ones first."""

import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from longdoc.base.files import why_not_writable
from longdoc.diagnostics.doctor import cluster, inputs
from longdoc.diagnostics.doctor.cluster import SlurmRequest
from longdoc.diagnostics.doctor.environments import Pythons, check_environments, check_own_gpu
from longdoc.diagnostics.doctor.findings import Check, Scope, failed, guarded, ok, skipped
from longdoc.errors import LongdocError, described
from longdoc.study.project import Project, read_config

_GENERAL_FIX = "Correct that, and run doctor again."


def _requests(requests: list[SlurmRequest]) -> Iterator[Check]:
    if not shutil.which("sbatch"):
        yield failed("SLURM", "There is no `sbatch` on PATH.", "Run this on a login node.")
        return
    for request in requests:
        yield from cluster.check_request(request)


def _probe(scope: Scope, like: SlurmRequest, python: str | None, wait: int) -> Iterator[Check]:
    if not shutil.which("sbatch"):
        yield skipped(cluster.NAME, f"It needs sbatch, {cluster.UNCHECKED}")
    elif why_not_writable(scope.project.paths.root):
        yield skipped(cluster.NAME, f"It needs a writable results_dir, {cluster.UNCHECKED}")
    else:
        yield from cluster.check_node(scope.project, like, python, wait)


def examine(load: Callable[[], Project], profile: Path | None, wait: int) -> Iterator[Check]:
    """Yield each check. `profile` is a Snakemake profile; a probe may queue for `wait` seconds."""
    try:
        scope = Scope(project := load())
    except (LongdocError, OSError) as error:
        yield failed("config", described(error), "Correct the config. The other checks need it.")
        return
    yield ok("config", f"It selects {', '.join(project.selected) or 'no study'}.")
    site: dict[str, Any] = {}
    if profile:
        try:
            site = read_config(profile / "config.yaml")
        except (LongdocError, OSError) as error:
            yield failed("profile", error, "Give --profile `slurm`, or a profile's folder.")
    on_slurm = site.get("executor") == "slurm"
    uses_conda = "conda" in site.get("software-deployment-method", ())
    pythons, sizes = Pythons(for_cluster=on_slurm), list[int]()
    yield from guarded("results folder", _GENERAL_FIX, inputs.check_results(project))
    if on_slurm:
        requests = cluster.largest_requests(scope, attempts=1 + site.get("retries", 0))
        yield from guarded("SLURM", _GENERAL_FIX, _requests(requests))
    yield from guarded("corpora", _GENERAL_FIX, inputs.check_corpora(scope))
    if profile and uses_conda:
        yield from guarded("conda", _GENERAL_FIX, check_environments(scope, profile, pythons))
    fix = "Install spaCy's model, or leave out the methods textrank and random."
    yield from guarded("spaCy", fix, inputs.check_spacy(scope, pythons))
    yield from guarded("backbones", _GENERAL_FIX, inputs.check_backbones(scope, pythons, sizes))
    yield from guarded("disk", _GENERAL_FIX, inputs.check_disk(project, sizes))
    if on_slurm:
        python = pythons.built.get("train") if uses_conda else sys.executable
        yield from guarded(cluster.NAME, _GENERAL_FIX, _probe(scope, requests[-1], python, wait))
    elif scope.trains:
        yield from guarded("GPU", _GENERAL_FIX, check_own_gpu(pythons.of("train")))
