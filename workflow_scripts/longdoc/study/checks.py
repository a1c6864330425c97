"""Checks the names and settings in a config, which its schema cannot."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from longdoc.errors import LongdocError, suggest
from longdoc.methods.interface import Method, Setting
from longdoc.methods.registry import BUILT_IN, method_class, method_names
from longdoc.methods.settings import split_revision
from longdoc.study.catalog import CORPORA, CorpusInfo
from longdoc.study.schema import Config, Layer, Study
from longdoc.study.targets import PAPERS, TABLES_AND_FIGURES

Place = tuple[str | int, ...]  # the keys that lead to a value in the config

_RESERVED_NAMES = (
    *("all", "corpora", "download", "prepare", "prepare_with_unseen", "describe", "tokenize"),
    *("rank_sentences", "tokenize_sentences", "fetch_tokenizer", "fetch_weights", "tapt"),
    *("fine_tune", "fit_linear", "measure_lengths", "measure_masked_lm", "measure_speed"),
    *("recommend", "explain_examples", "summary", "table", "figure", "page"),
    *("lengths", "cost", "by_length", "by_label"),  # these are figures and tables, not rules
)

# Rules for a setting that has only a default. YAML reads 2e-5 as text: these make it a number.
_LIKE_DEFAULT = {
    bool: Setting(bool, ""),
    int: Setting(int | float | None, ""),
    float: Setting(float | None, ""),
    str: Setting(str | int | float | None, ""),
}
_ANY = Setting(Annotated[int | float | str | None, Field(union_mode="left_to_right")], "")


class ConfigError(LongdocError):
    """A fault at one place in the config. The loader adds the file and the line."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def catalog_of(config: Config) -> dict[str, CorpusInfo]:
    """Return the built-in corpora and the user's own."""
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


def resolve_backbone(config: Config, place: Place, given: str) -> str:
    """Expand a key of `backbones` to its model. A revision after the key takes precedence."""
    if given in config.backbones:
        place, given = ("backbones", given), config.backbones[given]
    elif (pinned := split_revision(given))[0] in config.backbones:
        given = f"{split_revision(config.backbones[pinned[0]])[0]}@{pinned[1]}"
        if split_revision(given)[1] is None:
            raise ConfigError(place, f"'{pinned[0]}' is a folder, and so has no revisions.")
    if "" in split_revision(given):
        raise ConfigError(
            place, f"'{given}' must be a name, or name@revision with a branch, tag or commit."
        )
    return given


def _check_study(config: Config, name: str, study: Study) -> None:
    place = ("studies", name)
    if name in (*PAPERS, *TABLES_AND_FIGURES, *_RESERVED_NAMES):
        raise ConfigError(place, "a target has this name already. Choose another.")
    for target in study.feeds:
        require((*place, "feeds"), "table or figure", target, TABLES_AND_FIGURES)
    if study.recipe is not None:
        require((*place, "recipe"), "recipe", study.recipe, config.recipes)
    for corpus in study.corpora:
        require((*place, "corpora"), "corpus", corpus, catalog_of(config))


def check_names(config: Config) -> None:
    """Check the config's names of corpora, studies, recipes, tables and figures."""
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
    for name, study in config.studies.items():
        _check_study(config, name, study)


def _values_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values_in(item)
    elif value is not None:
        yield value


def methods_named(config: Config, study: Study | None = None) -> list[str]:
    """Return the methods that `study` names or, without one, that the whole config names."""
    layers = [config.overrides, *([] if study else config.recipes.values())]
    for each in [study] if study else config.studies.values():
        layers += [config.recipes.get(each.recipe or "", {}), each.settings, each.vary]
        layers += each.variants.values()
    named = list(map(str, _values_in([layer.get("method") for layer in layers])))
    members = "+".join(map(str, _values_in([layer.get("members") for layer in layers])))
    named += [name for name in map(str.strip, members.split("+")) if name in method_names()]
    return list(dict.fromkeys(named))


def _rule(kind: type[Method], key: str) -> Setting:
    return kind.setting_rules.get(key) or _LIKE_DEFAULT.get(type(kind.all_defaults()[key]), _ANY)


@cache
def _adapter(rule: Setting) -> TypeAdapter[Any]:
    limits: dict[str, Any] = rule.limits
    kind: Any = Annotated[rule.kind, Field(**limits)]
    return TypeAdapter(kind)


def _typed(rule: Setting, key: str, value: Any) -> Any:
    """Return the value in its proper type, or raise ValueError."""
    if isinstance(value, bool) and rule.kind is not bool:
        if rule is _ANY:
            return value
        raise ValueError(f"{key} takes a number or a name, not {str(value).lower()}")
    try:
        return rule.check(_adapter(rule).validate_python(value))
    except ValidationError as error:
        raise ValueError(first_complaint(error).removesuffix(".")) from error


def typed_for_method(given: Layer) -> Layer:
    """Convert settings by their own method's rules, since methods may differ on one key."""
    kind, typed = method_class(given["method"]), dict(given)
    for key in given.keys() & kind.all_defaults().keys():
        try:
            typed[key] = _typed(_rule(kind, key), key, given[key])
        except ValueError as error:
            raise ValueError(f"{key} of {given['method']}: {error}") from error
    return typed


class LayerChecker:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.rules: dict[str, dict[Setting, None]] = {"method": {}}
        for name in (*BUILT_IN, *methods_named(config)):
            try:
                kind = method_class(name)
            except LongdocError:
                continue  # reported at the place that names it
            for key in kind.all_defaults():
                self.rules.setdefault(key, {})[_rule(kind, key)] = None

    def _checked_scalar(self, key: str, value: Any) -> Any:
        if key == "method":
            method_class(str(value))
            return str(value)
        complaints = []
        for rule in self.rules[key]:
            try:
                return _typed(rule, key, value)
            except ValueError as error:
                complaints.append(error)
        raise LongdocError(f"{complaints[0]}.")

    def _checked(self, place: Place, key: str, value: Any) -> Any:
        require(place, "setting", key, self.rules)
        if isinstance(value, dict):
            for corpus in value:
                require((*place, corpus), "corpus", corpus, [*catalog_of(self.config), "default"])
            return {name: self._checked((*place, name), key, v) for name, v in value.items()}
        if isinstance(value, list):
            values = [self._checked(place, key, item) for item in value]
            if not values or any(isinstance(v, list | dict) or values.count(v) > 1 for v in values):
                raise ConfigError(place, "a list must hold one or more values, each of them once.")
            return values
        try:
            checked = self._checked_scalar(key, value)
        except LongdocError as error:
            raise ConfigError(place, str(error)) from error
        is_backbone = key == "backbone" and isinstance(checked, str)
        return resolve_backbone(self.config, place, checked) if is_backbone else checked

    def __call__(self, place: Place, layer: Layer) -> Layer:
        # The method first: if it is unknown, so are its settings.
        keys = sorted(layer, key=lambda key: key != "method")
        checked = {key: self._checked((*place, key), key, layer[key]) for key in keys}
        return {key: checked[key] for key in layer}
