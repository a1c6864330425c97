"""Expands studies into runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from longdoc.errors import LongdocError, suggest
from longdoc.study.catalog import CORPORA
from longdoc.study.exhibits import EXHIBITS
from longdoc.study.methods import METHODS
from longdoc.study.schema import Config, Layer, Study
from longdoc.study.settings import Settings

Place = tuple[str | int, ...]
_SETTINGS = TypeAdapter(Settings)
_KEYS = [field.name for field in fields(Settings)]


class ConfigError(LongdocError):
    """A fault at one place in the config. The loader adds the file and the line."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(cause)
        self.place = place


@dataclass(frozen=True)
class Arm:
    """One row of a study: one setting on one corpus, to be run once per seed."""

    study: str
    corpus: str
    variant: str
    varied: tuple[tuple[str, Any], ...]
    settings: Settings
    seeds: tuple[int, ...]

    @property
    def label(self) -> str:
        parts = [self.variant] if self.variant else []
        parts += [f"{key}={value}" for key, value in self.varied]
        return ";".join(parts) or self.settings.method


def require(place: Place, kind: str, name: Any, known: Iterable[str]) -> None:
    known = list(known)
    if name not in known:
        raise ConfigError(place, f"unknown {kind} '{name}'. {suggest(str(name), known)}")


def first_complaint(error: ValidationError) -> str:
    detail = error.errors()[0]
    if detail["type"] == "value_error":
        return f"{detail['ctx']['error']}."
    if detail["type"] == "missing":
        return "this key is needed. Add it."
    return f"{detail['msg']}, not {detail['input']!r}."


def _checked(config: Config, place: Place, key: str, value: Any) -> Any:
    """The value in its proper type: YAML reads 2e-5 as text."""
    require(place, "setting", key, _KEYS)
    if isinstance(value, dict):
        for corpus in value:
            require((*place, corpus), "corpus", corpus, [*CORPORA, "default"])
        return {name: _checked(config, (*place, name), key, v) for name, v in value.items()}
    if key == "method":
        require(place, "method", value, METHODS)
    try:
        if isinstance(value, bool):
            raise ConfigError(place, f"{key} takes a number or a name, not {str(value).lower()}.")
        checked = getattr(_SETTINGS.validate_python({key: value}), key)
    except ValidationError as error:
        raise ConfigError(place, first_complaint(error)) from error
    return config.backbones.get(checked, checked) if key == "backbone" else checked


def _layer(config: Config, place: Place, layer: Layer) -> Layer:
    return {key: _checked(config, (*place, key), key, value) for key, value in layer.items()}


def _merge(corpus: str, layers: list[Layer]) -> Layer:
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            if not isinstance(value, dict):
                merged[key] = value
            elif corpus in value or "default" in value:
                merged[key] = value.get(corpus, value.get("default"))
    return merged


def _arms(config: Config, name: str, study: Study, recipe: Layer, last: Layer) -> Iterator[Arm]:
    place = ("studies", name)
    shared = _layer(config, (*place, "settings"), study.settings)
    variants = {
        variant: _layer(config, (*place, "variants", variant), layer)
        for variant, layer in (study.variants or {"": {}}).items()
    }
    axes = {
        key: [_checked(config, (*place, "vary", key), key, value) for value in values]
        for key, values in study.vary.items()
    }
    # A setting that nothing reads would give rows that look different and are the same run.
    unread = {(*place, "vary", key) for key in axes}
    unread |= {(*place, "settings", key) for key in shared}
    unread |= {(*place, "variants", v, key) for v, layer in variants.items() for key in layer}
    for corpus, variant in product(study.corpora, variants):
        require((*place, "corpora"), "corpus", corpus, CORPORA)
        labels = set()
        for values in product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            given = _merge(corpus, [recipe, shared, variants[variant], point, last])
            if "method" not in given:
                raise ConfigError(place, "no method is set. Add `method` to its settings.")
            try:
                settings = Settings.of(**given)
            except ValueError as error:
                raise ConfigError(place, f"{error}.") from error
            read = settings.in_use()
            for section in (("vary",), ("settings",), ("variants", variant)):
                unread -= {(*place, *section, key) for key in read}
            varied = tuple((k, v) for k, v in _merge(corpus, [point]).items() if k in read)
            arm = Arm(name, corpus, variant, varied, settings, tuple(study.seeds or config.seeds))
            if arm.label not in labels:
                labels.add(arm.label)
                yield arm
    if unread:
        raise ConfigError(min(unread), "no method here reads this setting. Remove it.")


def expand(config: Config) -> dict[str, list[Arm]]:
    """Every study's arms, after checking every name and value in the config."""
    for corpus in config.corpora:
        require(("corpora", corpus), "corpus", corpus, CORPORA)
    for name in config.select:
        require(("select",), "study", name, config.studies)
    recipes = {n: _layer(config, ("recipes", n), layer) for n, layer in config.recipes.items()}
    overrides = _layer(config, ("overrides",), config.overrides)
    arms = {}
    for name, study in config.studies.items():
        for exhibit in study.feeds:
            require(("studies", name, "feeds"), "table or figure", exhibit, EXHIBITS)
        if study.recipe is not None:
            require(("studies", name, "recipe"), "recipe", study.recipe, recipes)
        recipe = recipes.get(study.recipe or "", {})
        arms[name] = list(_arms(config, name, study, recipe, overrides))
    return arms
