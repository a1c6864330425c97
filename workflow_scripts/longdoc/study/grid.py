"""Expands studies into runs."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from longdoc.errors import LongdocError, suggest
from longdoc.study.catalog import CORPORA, CorpusInfo
from longdoc.study.exhibits import EXHIBITS, PAPERS
from longdoc.study.methods import METHODS
from longdoc.study.schema import Config, Layer, Study
from longdoc.study.settings import Settings

Place = tuple[str | int, ...]
_SETTINGS = TypeAdapter(Settings)
_TAKEN = (
    *("all", "corpora", "download", "prepare", "prepare_with_unseen", "describe", "tokenize"),
    *("rank_sentences", "tokenize_sentences", "fetch_tokenizer", "fetch_weights", "tapt"),
    *("fine_tune", "fit_linear", "measure_lengths", "measure_masked_lm", "measure_speed"),
    *("recommend", "explain_examples", "summary", "table", "figure", "page"),
    *("lengths", "cost", "by_length", "by_label"),  # these are figures and tables, not rules
)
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
        return self.label_without(())

    def label_without(self, keys: Collection[str]) -> str:
        parts = [self.variant] if self.variant else []
        parts += [f"{key}={spelled(value)}" for key, value in self.varied if key not in keys]
        return ";".join(parts) or self.settings.method


def spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)


def catalog_of(config: Config) -> dict[str, CorpusInfo]:
    """The built-in corpora, and the user's own."""
    own = (name for name, options in config.corpora.items() if options.path)
    return {name: CorpusInfo(name, "", "", None) for name in own} | CORPORA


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
            require((*place, corpus), "corpus", corpus, [*catalog_of(config), "default"])
        return {name: _checked(config, (*place, name), key, v) for name, v in value.items()}
    if isinstance(value, list):
        values = [_checked(config, place, key, item) for item in value]
        if not values or any(isinstance(v, list | dict) or values.count(v) > 1 for v in values):
            raise ConfigError(place, "a list must hold one or more values, each of them once.")
        return values
    if key == "method":
        require(place, "method", value, METHODS)
    try:
        if isinstance(value, bool) and key != "tapt":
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


def _points(config: Config, corpus: str, given: Layer) -> Iterator[tuple[Layer, Settings]]:
    """Every combination of the settings that are lists, and the run that it makes."""
    axes = {key: value for key, value in given.items() if isinstance(value, list)}
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        settings = Settings.of(**given | point)
        ready = config.tapt_models.get(corpus, {})
        ready = {config.backbones.get(name, name): model for name, model in ready.items()}
        if settings.tapt and settings.backbone in ready:
            adapted: Layer = {"backbone": ready[settings.backbone], "tapt": False}
            settings = Settings.of(**given | point | adapted)
        yield point, settings


def _arms(config: Config, name: str, study: Study, recipe: Layer, last: Layer) -> list[Arm]:
    place = ("studies", name)
    for corpus in study.corpora:
        require((*place, "corpora"), "corpus", corpus, catalog_of(config))
    for key in study.choose:
        require((*place, "choose"), "setting", key, _KEYS)
    shared = _layer(config, (*place, "settings"), study.settings)
    axes = _layer(config, (*place, "vary"), study.vary)
    # A setting that nothing reads would give rows that look different and are the same run.
    unread: set[Place] = {(*place, "vary", key) for key in axes}
    unread |= {(*place, "settings", key) for key in shared}
    arms: dict[tuple[str, str], Arm] = {}
    for variant, written in (study.variants or {"": {}}).items():
        here = (*place, "variants", variant)
        own = _layer(config, here, {k: v for k, v in written.items() if k != "corpora"})
        only = written.get("corpora", study.corpora)
        for corpus in (only := only if isinstance(only, list) else [only]):
            require((*here, "corpora"), "corpus", corpus, catalog_of(config))
        corpora = [corpus for corpus in study.corpora if corpus in only]
        unread |= {(*here, key) for key in own if corpora}
        for corpus in corpora:
            given = _merge(corpus, [recipe, shared, axes, own, last])
            if "method" not in given:
                raise ConfigError(place, "no method is set. Add `method` to its settings.")
            try:
                points = list(_points(config, corpus, given))
            except ValueError as error:
                raise ConfigError(place, f"{error}.") from error
            for point, settings in points:
                read = settings.in_use()
                for section in ((*place, "vary"), (*place, "settings"), here):
                    unread -= {(*section, key) for key in read}
                varied = tuple((key, value) for key, value in point.items() if key in read)
                seeds = tuple(study.seeds or config.seeds)
                arm = Arm(name, corpus, variant, varied, settings, seeds)
                arms.setdefault((corpus, arm.label), arm)
    if unread:
        raise ConfigError(min(unread), "no method here reads this setting. Remove it.")
    if not arms:
        raise ConfigError((*place, "corpora"), "no variant runs on any of these. Add one.")
    return sorted(arms.values(), key=lambda arm: study.corpora.index(arm.corpus))


def expand(config: Config) -> dict[str, list[Arm]]:
    """Every study's arms, after checking every name and value in the config."""
    for corpus, options in config.corpora.items():
        if corpus in CORPORA and options.model_dump(exclude_defaults=True).keys() - {"limit"}:
            cause = "this corpus is built in, and takes only `limit`. Give yours another name."
            raise ConfigError(("corpora", corpus), cause)
        require(("corpora", corpus), "corpus", corpus, catalog_of(config))
    for corpus in config.tapt_models:
        require(("tapt_models", corpus), "corpus", corpus, catalog_of(config))
    for name in config.select:
        require(("select",), "study", name, [*config.studies, *PAPERS])
    if config.recommend is not None:
        require(("recommend",), "study", config.recommend, config.studies)
        if not config.keep_weights or len(config.studies[config.recommend].corpora) > 1:
            raise ConfigError(("recommend",), "this needs keep_weights, and a study on one corpus.")
    recipes = {n: _layer(config, ("recipes", n), layer) for n, layer in config.recipes.items()}
    overrides = _layer(config, ("overrides",), config.overrides)
    arms = {}
    for name, study in config.studies.items():
        if name in (*PAPERS, *EXHIBITS, *_TAKEN):
            raise ConfigError(("studies", name), "a target has this name already. Choose another.")
        for exhibit in study.feeds:
            require(("studies", name, "feeds"), "table or figure", exhibit, EXHIBITS)
        if study.recipe is not None:
            require(("studies", name, "recipe"), "recipe", study.recipe, recipes)
        recipe = recipes.get(study.recipe or "", {})
        arms[name] = _arms(config, name, study, recipe, overrides)
    return arms
