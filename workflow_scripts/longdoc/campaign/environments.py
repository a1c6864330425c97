"""The locked environments that jobs run in, and what torch's CUDA builds need of a node."""

import os
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from longdoc.study.project import Project, workflow_root

_SINCE_TURING = ((7, 5), (8, 0), (8, 6), (9, 0), (10, 0), (12, 0))
# A login shell would define `module` too, but would also read the user's own profile.
_WITH_SETUP = """\
longdoc_command=("$@") longdoc_prefix=${{CONDA_PREFIX-}} longdoc_folder=$PWD
longdoc_python=$(export -p | grep -E '^declare -x PYTHON(PATH|HOME)=')
set --
if ! type module &>/dev/null && [ -r /etc/profile ]; then
  longdoc_path=$PATH
  . /etc/profile &>/dev/null
  PATH=$longdoc_path:$PATH
fi
longdoc_refuse() {{
  echo "error: cluster.setup failed on $HOSTNAME. Correct it in the config:" {setup} >&2
  exit 1
}}
trap longdoc_refuse ERR
eval {setup}
trap - ERR
unset PYTHONPATH PYTHONHOME
eval "$longdoc_python"
PATH=${{longdoc_prefix:+$longdoc_prefix/bin:}}$PATH
cd "$longdoc_folder" && exec "${{longdoc_command[@]}}"
"""


@dataclass(frozen=True)
class CudaBuild:
    environment: str
    least_driver: int
    # As `torch.cuda.get_arch_list()` gives them: (7, 0) is sm_70.
    capabilities: tuple[tuple[int, int], ...]

    def runs_on(self, major: int, minor: int) -> bool:
        """A kernel also serves the later minor versions of its compute capability."""
        return any(major == built[0] and minor >= built[1] for built in self.capabilities)


# By `cluster.cuda`.
CUDA_BUILDS = {
    13: CudaBuild("train", 580, _SINCE_TURING),
    12: CudaBuild("train-cuda12", 525, ((7, 0), *_SINCE_TURING)),
}


def environment_files(project: Project) -> dict[str, Path]:
    train = CUDA_BUILDS[project.config.cluster.cuda].environment
    stems = {"data": "data", "report": "report", "train": train}
    return {name: workflow_root() / "envs" / f"{stem}.yaml" for name, stem in stems.items()}


def variables_for_building(project: Project, inherited: Mapping[str, str]) -> dict[str, str]:
    """pip leaves out a package that it sees elsewhere, and the jobs would then lack it.

    A site's mirrors, proxies and certificates still apply.
    """
    dropped = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX")
    return {name: value for name, value in inherited.items() if name not in dropped} | {
        "PYTHONNOUSERSITE": "1",
        "PIP_USER": "0",
        # As a URL, since pip splits this variable at spaces.
        "PIP_CONSTRAINT": environment_files(project)["train"].with_suffix(".cuda.txt").as_uri(),
    }


def conda_settings(inherited: Mapping[str, str]) -> str:
    """conda 26.7 takes `nodefaults` for a channel, which mirrors lack, and adds the user's own.

    Under strict priority, those cannot supply a package that conda-forge has.
    """
    theirs = Path(inherited.get("CONDARC", "")).expanduser()
    settings = (yaml.safe_load(theirs.read_bytes()) if theirs.is_file() else None) or {}
    settings.setdefault("custom_multichannels", {})["nodefaults"] = ["conda-forge"]
    return yaml.safe_dump(settings | {"channel_priority": "strict"})


def build_in_isolation(project: Project) -> None:
    """Only while Snakemake builds one: it may itself be installed in ~/.local, or by a module."""
    from snakemake.deployment.conda import Env

    create = Env.create

    @wraps(create)
    def isolated(*arguments: Any, **named: Any) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            condarc = Path(scratch, "condarc")
            condarc.write_text(conda_settings(os.environ))
            variables = variables_for_building(project, os.environ) | {"CONDARC": str(condarc)}
            with patch.dict(os.environ, variables, clear=True):
                return create(*arguments, **named)

    Env.create = isolated


def with_setup(setup: str | None, command: list[str]) -> list[str]:
    """`command`, after a site's set-up line. That line cannot swap the Python or its packages."""
    if not setup:
        return command
    return ["bash", "-c", _WITH_SETUP.format(setup=shlex.quote(setup)), "longdoc", *command]
