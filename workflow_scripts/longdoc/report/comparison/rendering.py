"""Fills in this folder's templates. They escape whatever they are given."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

import longdoc
from longdoc.report.comparison import wording

_HELPERS = ("percent", "ends", "counted", "listed", "duration", "sets", "scored_documents")


def _with_code(text: str) -> Markup:
    """What stands between backticks is shown as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def render(template: str, task: str, **content: Any) -> str:
    folder = Path(__file__).parent
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, folder.parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["with_code"] = _with_code
    templates.globals |= {name: getattr(wording, name) for name in _HELPERS}
    metric = wording.headline_name(task)
    return templates.get_template(template).render(
        version=longdoc.__version__,
        task=task,
        metric=metric,
        Metric=wording.as_heading(metric),
        **content,
    )
