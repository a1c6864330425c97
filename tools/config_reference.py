"""Prints docs/config.md, from the schema."""

import json
from dataclasses import fields
from typing import Any

from pydantic import BaseModel

from longdoc.study import schema
from longdoc.study.methods import METHODS
from longdoc.study.settings import Settings

INTRODUCTION = """# Config reference

<!-- Made by: .venv/bin/python tools/config_reference.py > docs/config.md -->

`config.yaml` is the default. `--configfile mine.yaml` is laid over it, and `--config key=value`
over that. Mappings merge, lists replace, and `null` drops a study, a variant or an axis. Put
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
      cut: {method: truncate}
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
    for setting in fields(Settings):
        name = setting.name
        readers = [method for method, info in METHODS.items() if name in info.reads]
        who = "all but linear" if len(readers) == len(METHODS) - 1 else ", ".join(readers) or "all"
        own = [f"{m}: {shown(i.defaults[name])}" for m, i in METHODS.items() if name in i.defaults]
        default = "; ".join([shown(setting.default), *own]) if readers else "required"
        lines.append(f"| `{name}` | {default} | {who} | {setting.metadata['description']} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
