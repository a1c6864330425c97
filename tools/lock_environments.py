"""Writes the locks in envs/ from envs/wanted.toml and pyproject.toml. Run by `make locks`."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import yaml
from packaging.utils import canonicalize_name

from longdoc.base.files import write_text

ROOT = Path(__file__).parents[1]
ENVS, CONTROLLER = ROOT / "envs", ROOT / "envs/controller.txt"
NOTICE = "# Written by `make locks`. Do not edit.\n"
# The C library of RHEL 8, which many clusters run, and the oldest that torch accepts.
GLIBC = "2.28"
# Gigabytes that only a CUDA build of torch needs. They are constraints, so that a CPU build, where
# a site provides one, goes without them.
CUDA_LIBRARY = re.compile(r"nvidia-.*|cuda-.*|triton")
Pins = dict[str, str]
PIP_SCRIPT = """\
#!/usr/bin/env bash
{notice}set -euo pipefail
# pip leaves out a package that it sees elsewhere, so `python -I` hides PYTHONPATH and ~/.local.
# A site's mirrors and proxies still apply. The constraints are torch's CUDA libraries.
unset PIP_TARGET PIP_PREFIX PIP_CONSTRAINT
PIP_USER=0 "$CONDA_PREFIX/bin/python" -I -m pip install --quiet \\
  --requirement /dev/fd/3 --constraint /dev/fd/4 3<<PACKAGES 4<<CONSTRAINTS
{packages}PACKAGES
{cuda}CONSTRAINTS
"""


def output(*command: str | Path) -> str:
    environment = os.environ | {"CONDA_OVERRIDE_GLIBC": GLIBC, "CONDA_OVERRIDE_CUDA": ""}
    return subprocess.check_output(command, env=environment, text=True)


def read_pins(text: str) -> Pins:
    found = re.findall(r"(?m)^([\w.-]+)==(\S+)", text)
    return {canonicalize_name(name): version for name, version in found}


def lines(pins: Pins, sign: str = "==") -> list[str]:
    return [f"{name}{sign}{version}" for name, version in sorted(pins.items())]


def as_text(pins: Pins) -> str:
    return "".join(f"{line}\n" for line in lines(pins))


def resolve(wanted: list[str], python: str, fixed: Pins, preferred: Pins) -> Pins:
    with tempfile.TemporaryDirectory() as scratch:
        source, limits, result = (Path(scratch, name) for name in ("in.txt", "c.txt", "out.txt"))
        source.write_text("\n".join(wanted))
        limits.write_text(as_text(fixed))
        result.write_text(as_text(preferred))  # uv keeps what it can of an earlier result
        output(
            *(sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-config", source),
            *("--constraint", limits, "--output-file", result, "--python-version", python),
            f"--python-platform={platform.machine()}-manylinux_{GLIBC.replace('.', '_')}",
        )
        return read_pins(result.read_text())


def solve_with_conda(wanted: list[str]) -> tuple[Pins, Pins]:
    """The conda packages, and the Python distributions that pip will find in them."""
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "env")
        output(
            *("conda", "create", "--quiet", "--yes", "--no-default-packages", "--prefix", prefix),
            *("--override-channels", "--channel=conda-forge", *wanted),
        )
        records = [json.loads(file.read_bytes()) for file in prefix.glob("conda-meta/*.json")]
        listing = "for d in m.distributions(): print(f'{d.name}=={d.version}')"
        found = output(prefix / "bin/python", "-Ic", f"import importlib.metadata as m\n{listing}")
    # With the build, since another build of one version may depend on other packages.
    return {r["name"]: f"{r['version']}={r['build']}" for r in records}, read_pins(found)


def lock_controller(keep: bool) -> Pins:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["dev"]
    earlier = read_pins(CONTROLLER.read_text()) if keep else {}
    pins = resolve(wanted, project["requires-python"].removeprefix(">="), {}, earlier)
    purpose = "# Snakemake, its plugins and the `longdoc` command: what `make` puts in .venv.\n"
    write_text(CONTROLLER, purpose + NOTICE + as_text(pins))
    return pins


def earlier_pins(name: str, wanted: list[str]) -> tuple[list[str], Pins]:
    """Return a lock's conda packages, if they are still what is wanted, and its pip packages."""
    lock_file, script = ENVS / f"{name}.yaml", ENVS / f"{name}.post-deploy.sh"
    conda = yaml.safe_load(lock_file.read_text())["dependencies"] if lock_file.exists() else []
    suffices = set(wanted) <= {entry.rpartition("=")[0] for entry in conda}
    return conda if suffices else [], read_pins(script.read_text() if script.exists() else "")


def write_lock(name: str, purpose: str, conda: list[str], pip: Pins) -> None:
    content = {
        "channels": ["conda-forge", "nodefaults"],
        "dependencies": conda,
        "variables": {"PYTHONNOUSERSITE": "1"},  # or ~/.local would come first
    }
    header = f"# {purpose}\n{NOTICE}"
    if pip:
        header += f"# Snakemake then runs {name}.post-deploy.sh, which adds pip's packages.\n"
        cuda = {key: version for key, version in pip.items() if CUDA_LIBRARY.fullmatch(key)}
        rest = {key: pip[key] for key in pip.keys() - cuda.keys()}
        script = PIP_SCRIPT.format(notice=NOTICE, packages=as_text(rest), cuda=as_text(cuda))
        write_text(ENVS / f"{name}.post-deploy.sh", script)
    write_text(ENVS / f"{name}.yaml", header + yaml.safe_dump(content))


def lock(name: str, wanted: dict[str, Any], controller: Pins, keep: bool) -> None:
    conda, pip = earlier_pins(name, wanted["conda"]) if keep else ([], {})
    packages, present = solve_with_conda(conda or wanted["conda"])
    pins: Pins = {}
    if wanted["pip"]:
        preferred = controller | pip | {k: controller[k] for k in wanted["pip"] if k in controller}
        pins = resolve(wanted["pip"], packages["python"].split("=")[0], present, preferred)
    missing = {key: pins[key] for key in pins.keys() - present.keys()}
    write_lock(name, wanted["purpose"], lines(packages, "="), missing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="keep the locked versions")
    keep = parser.parse_args().keep
    controller = lock_controller(keep)
    for name, wanted in tomllib.loads((ENVS / "wanted.toml").read_text()).items():
        print(f"Locking {name} ...", flush=True)
        lock(name, wanted, controller, keep)


if __name__ == "__main__":
    main()
