"""Prints docs/config.md, from the schema."""

import json
from collections import Counter
from typing import Any

from pydantic import BaseModel

from longdoc.methods.neural_settings import DEFAULTS
from longdoc.methods.registry import BUILT_IN, method_class
from longdoc.study import schema

INTRODUCTION = """# Config reference

<!-- Made by: .venv/bin/python tools/config_reference.py > docs/config.md -->

`config.yaml` is the default. `--configfile mine.yaml` overrides it, and `--config key=value`
overrides both. Mappings merge, lists replace, and `null` drops a study, a variant or an axis. Put
targets before these two options. The defaults below are the schema's, which `config.yaml` fills in.

A run's settings come from its study's `recipe`, then `settings`, `vary`, its variant and
`overrides`; the later wins. Each setting is one value, a list (one run for each), or a mapping by
corpus with an optional `default`.

```yaml
select: [mine]
studies:
  mine:
    corpora: [hyperpartisan, 20news]
    settings: {backbone: roberta, epochs: {20news: 5, default: 10}}
    variants:
      short: {method: truncate}
      long: {method: longformer, window: [64, 256]}
```
"""
SECTIONS = {
    "Top level": schema.Config,
    "`studies.<name>`": schema.Study,
    "`corpora.<name>`": schema.CorpusOptions,
    "`hardware`": schema.Hardware,
    "`cluster`": schema.Cluster,
}


def shown(default: Any) -> str:
    return "see below" if isinstance(default, BaseModel) else f"`{json.dumps(default)}`"


def reference() -> str:
    lines = [INTRODUCTION]
    for title, section in SECTIONS.items():
        lines += [f"## {title}", "", *([section.__doc__, ""] if section.__doc__ else [])]
        lines += ["| key | default | meaning |", "|---|---|---|"]
        for key, field in section.model_fields.items():
            default = "required" if field.is_required() else shown(field.default)
            lines.append(f"| `{key}` | {default} | {field.description} |")
        lines.append("")
    lines += ["## Settings", "", "| key | default | read by | meaning |", "|---|---|---|---|"]
    lines.append(
        "| `method` | required | all | A built-in method, or [your own](../examples/README.md). |"
    )
    kinds = {name: method_class(name) for name in BUILT_IN}
    neural = [name for name, kind in kinds.items() if kind.neural]
    own_first = [key for kind in kinds.values() for key in kind.defaults if key not in DEFAULTS]
    for key in dict.fromkeys([*own_first, *DEFAULTS]):
        defaults = {n: k.all_defaults()[key] for n, k in kinds.items() if key in k.all_defaults()}
        usual = Counter(defaults.values()).most_common(1)[0][0]
        others = [f"{name}: {shown(value)}" for name, value in defaults.items() if value != usual]
        who = "all neural methods" if list(defaults) == neural else ", ".join(defaults)
        meaning = kinds[next(iter(defaults))].setting_rules[key].doc
        lines.append(f"| `{key}` | {'; '.join([shown(usual), *others])} | {who} | {meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
