"""Fills in the templates of every page. They escape whatever they are given."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

import longdoc
from longdoc.base import wording
from longdoc.report.details import MISTAKES_FILE
from longdoc.stats.review import CONFIDENCE

_HELPERS = ("percent", "ends", "counted", "listed", "duration", "sets", "scored_documents")


def _with_code(text: str) -> Markup:
    """What stands between backticks is shown as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def render(template: str, task: str, **content: Any) -> str:
    folder = Path(__file__).with_name("templates")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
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
        confidence=CONFIDENCE,
        mistakes_file=MISTAKES_FILE,
        task=task,
        metric=metric,
        Metric=wording.as_heading(metric),
        **content,
    )
