"""What determines a run, and the name that follows from it. Imports no pydantic."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePath
from typing import Any

from longdoc.base.files import short_hash
from longdoc.methods.interface import Method
from longdoc.methods.registry import is_plugin, method_class

# As `length_tokenizer`: estimate lengths from a count of words and punctuation marks.
WORD_COUNT = "word-count"


def is_folder(backbone: str) -> bool:
    return backbone.startswith(("/", ".", "~"))


def split_revision(backbone: str) -> tuple[str, str | None]:
    """Split a Hub `name@revision` into its name and branch, tag or commit. A folder has none."""
    name, sign, revision = backbone.partition("@")
    return (name, revision) if sign and not is_folder(backbone) else (backbone, None)


def backbone_identity(backbone: str) -> str:
    """Return a Hub name, or a folder's own name: where the folder lies is no part of a run."""
    return f"local/{PurePath(backbone).name}" if is_folder(backbone) else backbone


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "_", text).strip("_.")


def _short_name(backbone: str) -> str:
    name, revision = split_revision(backbone)
    return _slug(f"{PurePath(name).name}@{revision or ''}")


def backbone_slug(backbone: str) -> str:
    return f"{_short_name(backbone)}-{short_hash(backbone_identity(backbone))}"


class Settings(Mapping[str, Any]):
    """A method's name and the value of each of its settings, by key or as an attribute."""

    def __init__(
        self, method: str, values: dict[str, Any], members: tuple["Settings", ...] = ()
    ) -> None:
        self.method, self._values = method, values
        self.members = members  # the runs that it combines

    @classmethod
    def of(cls, method: str, **given: Any) -> "Settings":
        """Fill in the method's defaults, and drop whatever makes no difference to it."""
        kind = method_class(method)
        defaults = kind.all_defaults()
        values = {key: given.get(key, default) for key, default in defaults.items()}
        values |= {key: defaults[key] for key in kind.ignored_settings(values)}
        kind.check_settings(values)
        return cls(method, values)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, key: str) -> Any:
        try:
            return vars(self)["_values"][key]
        except KeyError:
            raise AttributeError(key) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self.in_use() == other.in_use()

    def __hash__(self) -> int:
        return hash(self.method) ^ self._hash_of_scalars

    @cached_property
    def _hash_of_scalars(self) -> int:
        return hash(tuple(value for value in self.values() if not isinstance(value, list | dict)))

    def __repr__(self) -> str:
        return f"Settings({self.in_use()})"

    @cached_property
    def kind(self) -> Any:
        """The method's class."""
        return method_class(self.method)

    def new_method(self, task: str, label_names: list[str]) -> Method:
        return self.kind.for_task(self, task, label_names)

    def changed(self, **changes: Any) -> "Settings":
        """Return a copy with the changes, ignoring any that the method has no setting for."""
        changed = Settings.of(self.method, **self._values | changes)
        return changed.combining(self.members) if self.members else changed

    def combining(self, members: Iterable["Settings"]) -> "Settings":
        """Return a copy whose `members` are these runs' names, so that its name depends on them."""
        runs = dict(sorted({member.name: member for member in members}.items()))
        values = self._values | {"members": "+".join(runs)}
        return Settings(self.method, values, tuple(runs.values()))

    @property
    def tapt(self) -> bool:
        return self.kind.neural and self["tapt"]

    def pretraining(self) -> "Settings":
        """Return the settings of this run's TAPT, the same for every window, head and rate."""
        return Settings.of(
            self.kind.tapt_method,
            backbone=self["backbone"],
            max_length=self["tapt_length"],
            batch_size=self["tapt_batch_size"],
            learning_rate=self["tapt_learning_rate"],
            epochs=self["tapt_epochs"],
        )

    def tokens_read(self, length: float) -> float:
        return self.kind.tokens_read(self, length)

    def in_use(self) -> dict[str, Any]:
        return {"method": self.method, **self._values}

    @cached_property
    def name(self) -> str:
        """The run's name, made from the values that differ from the defaults.

        A built-in default must therefore never change. A plug-in's defaults may, so its name
        holds all its own settings, and its version.
        """
        kind, defaults = self.kind, self.kind.all_defaults()
        named = {key: value for key, value in self.items() if value != defaults[key]}
        rules = ((key, kind.setting_rules.get(key)) for key in named)
        spelled = [f"{r.in_name}{named[key]}" for key, r in rules if r and r.in_name is not None]
        parts = [self.method]
        if is_plugin(self.method):
            named |= {key: self[key] for key in kind.defaults} | {"version": kind.version}
            parts.append(f"v{_slug(str(kind.version))}")
        if kind.has_backbone:
            named["backbone"] = backbone_identity(self["backbone"])
            parts += [_short_name(self["backbone"]), *(["tapt"] if self.tapt else [])]
            parts += map(_slug, spelled)
        return "-".join([*parts, short_hash(named | {"method": self.method})])


def plain_masked_lm(backbone: str) -> Settings:
    """Return the settings for measuring a backbone's masked-LM loss before any training."""
    return Settings.of("truncate", backbone=backbone)
