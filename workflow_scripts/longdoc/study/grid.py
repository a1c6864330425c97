"""Expands studies into runs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from longdoc.errors import LongdocError, suggest
from longdoc.methods.registry import method_class, method_names
from longdoc.methods.settings import Settings
from longdoc.study.checks import (
    ConfigError,
    LayerChecker,
    Place,
    catalog_of,
    check_names,
    require,
    typed_for_method,
)
from longdoc.study.schema import Config, Layer, Study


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
    """Yield each combination of the list-valued settings, with the run's full `Settings`."""
    axes = {key: value for key, value in given.items() if isinstance(value, list)}
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        settings = Settings.of(**typed_for_method(given | point))
        adapted = config.tapt_models.get(corpus, {})
        adapted = {config.backbones.get(name, name): model for name, model in adapted.items()}
        if settings.tapt and settings.backbone in adapted:
            settings = settings.changed(backbone=adapted[settings.backbone], tapt=False)
        yield point, settings


def _split_names(text: str, variants: Collection[str]) -> list[str]:
    """Split `text` at each `+` that is not part of a variant's name, such as BERT+TextRank."""
    parts, names = text.split("+"), []
    while parts:
        joined = ["+".join(parts[:count]).strip() for count in range(1, len(parts) + 1)]
        count = max((n for n, name in enumerate(joined, 1) if name in variants), default=1)
        names.append(joined[count - 1])
        del parts[:count]
    return names


def _rows_named(
    config: Config, name: str, ensemble: Arm, others: list[Arm], given: Layer
) -> list[Arm]:
    """Return a variant's rows, or else a method's. A method not in the study gets a new row."""
    variants = config.studies[ensemble.study].variants
    if name not in variants and name not in method_names():
        known = [*variants, *method_names()]
        raise LongdocError(f"unknown variant or method '{name}'. {suggest(name, known)}")
    if name in variants:
        rows = [arm for arm in others if arm.variant == name]
        if not rows:
            raise LongdocError(
                f"'{name}' does not run on {ensemble.corpus}. Give the ensemble the same `corpora`."
            )
    else:
        rows = [arm for arm in others if arm.settings.method == name]
    if any(kind.combines for kind in [a.settings.kind for a in rows] or [method_class(name)]):
        raise LongdocError(f"'{name}' is itself an ensemble, and cannot be a member. Remove it.")
    points = [] if rows else _points(config, ensemble.corpus, given | {"method": name})
    variant = name if variants else ""
    return rows or [replace(ensemble, variant=variant, varied=(), settings=s) for _, s in points]


def _members(config: Config, ensemble: Arm, others: list[Arm], given: Layer) -> list[Arm]:
    """Return the row of each of an ensemble's members.

    `others` are the study's rows on the same corpus. `given` are the ensemble's settings.
    """
    named: dict[str, list[Arm]] = {}
    if (text := ensemble.settings["members"]) is None:
        for arm in others:
            if not arm.settings.kind.combines:
                named.setdefault(arm.variant or arm.settings.method, []).append(arm)
    else:
        names = _split_names(text, config.studies[ensemble.study].variants)
        named = {name: _rows_named(config, name, ensemble, others, given) for name in names}
    for name, rows in named.items():
        if (count := len({arm.settings for arm in rows})) > 1:
            raise LongdocError(
                f"'{name}' stands for {count} settings on {ensemble.corpus}, and a member must "
                "be one. Add a variant with the one to use, and name that in `members`."
            )
    members = [rows[0] for rows in named.values()]
    if (count := len({arm.settings for arm in members})) < 2:
        raise LongdocError(
            f"an ensemble needs two or more different members, and has {count} on "
            f"{ensemble.corpus}. Join their names by +, as in `members: ngram+truncate`."
        )
    return members


def _place_of_members(study: Study, place: Place, variant: str) -> Place:
    here = (*place, "variants", variant) if variant else place
    layers = {here: study.variants.get(variant, {}), (*place, "vary"): study.vary}
    layers[*place, "settings"] = study.settings
    return next(((*at, "members") for at, layer in layers.items() if "members" in layer), here)


def _arms(
    checked_layer: LayerChecker, name: str, study: Study, recipe: Layer, overrides: Layer
) -> list[Arm]:
    config, place = checked_layer.config, ("studies", name)
    shared = checked_layer((*place, "settings"), study.settings)
    axes = checked_layer((*place, "vary"), study.vary)
    # A setting that nothing reads would give rows that look different and are the same run.
    unread: set[Place] = {(*place, "vary", key) for key in axes}
    unread |= {(*place, "settings", key) for key in shared}
    arms: dict[tuple[str, str], Arm] = {}
    ensembles: list[tuple[Arm, Layer]] = []
    for variant, written in (study.variants or {"": {}}).items():
        here = (*place, "variants", variant)
        own = checked_layer(here, {k: v for k, v in written.items() if k != "corpora"})
        only = written.get("corpora", study.corpora)
        for corpus in (only := only if isinstance(only, list) else [only]):
            require((*here, "corpora"), "corpus", corpus, catalog_of(config))
        corpora = [corpus for corpus in study.corpora if corpus in only]
        unread |= {(*here, key) for key in own if corpora}
        for corpus in corpora:
            given = _merge(corpus, [recipe, shared, axes, own, overrides])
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
                if arms.setdefault((corpus, arm.label), arm) is arm and settings.kind.combines:
                    ensembles.append((arm, given))
    declared = list(arms.values())
    for arm, given in ensembles:
        others = [other for other in declared if other.corpus == arm.corpus]
        try:
            members = _members(config, arm, others, given)
        except (LongdocError, ValueError) as error:
            cause = f"{str(error).removesuffix('.')}." if type(error) is ValueError else str(error)
            raise ConfigError(_place_of_members(study, place, arm.variant), cause) from error
        for member in (member for member in members if member not in declared):
            if arms.setdefault((arm.corpus, member.label), member).settings != member.settings:
                raise ConfigError(
                    _place_of_members(study, place, arm.variant),
                    f"two ensembles give '{member.label}' different settings. Make each a variant.",
                )
            here = (*place, "variants", arm.variant)
            for section in ((*place, "vary"), (*place, "settings"), here):
                unread -= {(*section, key) for key in member.settings}
        settings = arm.settings.combining(member.settings for member in members)
        arms[arm.corpus, arm.label] = replace(arm, settings=settings)
    for key in study.choose:
        require((*place, "choose"), "setting", key, checked_layer.rules)
    if unread:
        raise ConfigError(min(unread), "no method here reads this setting. Remove it.")
    if not arms:
        raise ConfigError((*place, "corpora"), "no variant runs on any of these. Add one.")
    if study.baseline is not None:
        names = (arm.variant or arm.label_without(study.choose) for arm in arms.values())
        kind = "variant" if study.variants else "row"
        require((*place, "baseline"), kind, study.baseline, dict.fromkeys(names))
    return sorted(arms.values(), key=lambda arm: study.corpora.index(arm.corpus))


def expand(config: Config) -> dict[str, list[Arm]]:
    """Return every study's arms, after checking every name and value in the config."""
    check_names(config)
    checked_layer = LayerChecker(config)
    recipes = {n: checked_layer(("recipes", n), layer) for n, layer in config.recipes.items()}
    overrides = checked_layer(("overrides",), config.overrides)
    arms = {}
    for name, study in config.studies.items():
        recipe = recipes.get(study.recipe or "", {})
        arms[name] = _arms(checked_layer, name, study, recipe, overrides)
    return arms
