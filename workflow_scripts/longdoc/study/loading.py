"""Lays the user's config over the default one, and says where a fault is."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from longdoc.errors import LongdocError, suggest
from longdoc.study.checks import ConfigError, Place, first_complaint
from longdoc.study.layers import methods_named
from longdoc.study.project import Project, workflow_root
from longdoc.study.registry import BrokenPluginError, method_class, method_names
from longdoc.study.schema import Config

log = logging.getLogger(__name__)


def overlay(base: Any, over: Any) -> Any:
    """Mappings merge; lists and single values replace."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: overlay(base.get(key), value) for key, value in over.items()}


def _keys_at(place: Place) -> list[str]:
    """The keys allowed in the section at `place`."""
    kind: Any = Config
    for step in place:
        is_section = isinstance(kind, type) and issubclass(kind, BaseModel)
        kind = kind.model_fields[step].annotation if is_section else get_args(kind)[-1]
    return list(kind.model_fields)


def _line_in(file: Path, place: Place) -> int | None:
    node, line = yaml.compose(file.read_bytes()), None
    for step in place:
        if not isinstance(node, yaml.MappingNode):
            break
        found = [(key, value) for key, value in node.value if key.value == str(step)]
        if not found:
            return None
        line, node = found[-1][0].start_mark.line + 1, found[-1][1]
    return line


def _locate(place: Place, files: Sequence[Path], flags: dict[str, Any]) -> str:
    """Where the value at `place` was set or, for a missing one, the section around it."""
    for depth in range(len(place), 0, -1):
        if place[0] in flags:
            break
        for file in reversed(files):
            if line := _line_in(file, place[:depth]):
                return f"{file}, line {line}"
    return "--config"


def _validated(merged: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        # A mistyped key also shows up as a missing one. The former is the cause.
        for detail in error.errors():
            if detail["type"] == "extra_forbidden":
                *section, key = detail["loc"]
                hint = suggest(str(key), _keys_at(tuple(section)))
                raise ConfigError(detail["loc"], f"unknown key '{key}'. {hint}") from error
        raise ConfigError(error.errors()[0]["loc"], first_complaint(error)) from error


def _without_broken_studies(config: Config) -> Config:
    """A broken plug-in stops only a study that is selected."""
    studies = dict(config.studies)
    for name, study in config.studies.items():
        if name == config.recommend or {name, study.paper} & set(config.select):
            continue
        try:
            for method in set(methods_named(config, study)) & set(method_names()):
                method_class(method)
        except BrokenPluginError as error:
            log.warning("left out: the study %s, because %s", name, error)
            del studies[name]
    return config.model_copy(update={"studies": studies})


def read_config(file: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise LongdocError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(content, dict | None):
        raise LongdocError(f"{file} must hold `key: value` lines. See config.yaml.")
    return content or {}


def load_project(files: Sequence[Path], flags: dict[str, Any] | None = None) -> Project:
    """`files` are config files, the default first. `flags` are the `--config` values."""
    merged: dict[str, Any] = {}
    for layer in [*map(read_config, files), flags or {}]:
        merged = overlay(merged, layer)
    try:
        return Project(_without_broken_studies(_validated(merged)))
    except ConfigError as error:
        where = _locate(error.place, files, flags or {})
        raise LongdocError(f"{where}: {'.'.join(map(str, error.place))}: {error}") from error


def _default_file() -> Path:
    return workflow_root() / "config.yaml"


def default_config() -> dict[str, Any]:
    return read_config(_default_file())


def load_over_defaults(files: Sequence[Path], flags: dict[str, Any] | None = None) -> Project:
    return load_project([_default_file(), *files], flags)
