"""Checks conda, and the environments that jobs run in."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from longdoc.base import isolation
from longdoc.campaign.environments import environment_files
from longdoc.diagnostics.doctor.findings import Check, failed, guarded, ok, skipped
from longdoc.diagnostics.doctor.scope import Scope
from longdoc.errors import LongdocError, last_lines
from longdoc.jobs.table import modules_of
from longdoc.study.project import Project

_OLDEST_CONDA = (24, 7, 1)  # the oldest that Snakemake accepts
_INSTALL = "Put conda 24.7.1 or later on PATH, by `module load` or from Miniforge."


@dataclass
class Pythons:
    """The Python of each environment that was built. The running Python stands in for the rest."""

    for_cluster: bool
    built: dict[str, str] = field(default_factory=dict)

    def of(self, environment: str) -> str:
        return self.built.get(environment, sys.executable)

    def where(self, environment: str) -> str:
        if environment in self.built:
            return f"in the {environment} environment"
        return "in longdoc's own Python"


def _conda() -> Check:
    if not shutil.which("conda"):
        return failed("conda", "There is no `conda` on PATH. micromamba does not do.", _INSTALL)
    done = subprocess.run(["conda", "--version"], capture_output=True, text=True)
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", done.stdout)
    if not version:
        return failed("conda", f"`conda --version` failed: {last_lines(done.stderr)}", _INSTALL)
    detail = f"{shutil.which('conda')} is version {version[0]}."
    recent = tuple(map(int, version.groups())) >= _OLDEST_CONDA
    return ok("conda", detail) if recent else failed("conda", detail, _INSTALL)


def _build(project: Project, name: str, profile: Path) -> str:
    """Build an environment, and return the path of its Python."""
    # Snakemake itself builds it, with the profile, so that the campaign finds it ready.
    file = environment_files(project)[name]
    with tempfile.TemporaryDirectory() as folder:
        answer, config = Path(folder, "python"), Path(folder, "config.json")
        given = {"answer": str(answer), "environment": str(file)}
        config.write_text(json.dumps(given))
        snakefile = Path(__file__).with_name("environment.smk")
        command = [sys.executable, "-m", "snakemake", f"--snakefile={snakefile}"]
        command += [f"--configfile={config}", "--profile", str(profile), "--workflow-profile=none"]
        command += ["--executor=local", "--cores=1", "--retries=0", "--nolock", "--drop-metadata"]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        if done.returncode:
            conda_output = done.stdout.rpartition("Output:")[2]
            raise LongdocError(f"{file} could not be built: {last_lines(conda_output, 12)}")
        return answer.read_text().strip()


def _environment(project: Project, name: str, profile: Path, pythons: Pythons) -> Iterator[Check]:
    python, file = _build(project, name, profile), environment_files(project)[name]
    prefix = Path(python).parents[1]
    try:
        isolation.call(python, "longdoc.diagnostics.doctor.trials:imports", modules_of(name))
    except LongdocError as error:
        cause = f"{file} is built in {prefix}, but its jobs would not start: {error}"
        yield failed(f"environment {name}", cause, "Delete that folder to have it built again.")
    else:
        pythons.built[name] = python
        yield ok(f"environment {name}", f"{file.name} is built in {prefix}, and imports.")


def check_environments(scope: Scope, profile: Path, pythons: Pythons) -> Iterator[Check]:
    """Check conda and each environment, and record those that work in `pythons`."""
    yield (conda := _conda())
    fix = "Build it on a node that reaches conda-forge and PyPI, with some 10 GB of disk free."
    for name in environment_files(scope.project):
        if name == "train" and not scope.trains:
            continue
        if conda.status == "ok":
            yield from guarded(
                f"environment {name}", fix, _environment(scope.project, name, profile, pythons)
            )
        else:
            yield skipped(f"environment {name}", "It needs conda.")
