"""Fills in this folder's templates. They escape whatever they are given."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

import longdoc
from longdoc.report.comparison import wording
from longdoc.report.comparison.breakdowns import by_label, by_length
from longdoc.report.comparison.errors import MISTAKES_FILE, confusion, disagreements
from longdoc.scoring.predictions import Predictions
from longdoc.scoring.review import CONFIDENCE

_ERRORS_SHOWN = 8
_HELPERS = ("percent", "ends", "counted", "listed", "duration", "sets", "scored_documents")


def _with_code(text: str) -> Markup:
    """What stands between backticks is shown as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def details(predictions: Predictions, texts: Sequence[str] | None) -> dict[str, Any]:
    """What `details.html` shows."""
    return {
        "predictions": predictions,
        "by_label": by_label(predictions),
        "by_length": by_length(predictions),
        "confusion": confusion(predictions),
        "errors": disagreements(predictions, texts, _ERRORS_SHOWN),
    }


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
        confidence=CONFIDENCE,
        mistakes_file=MISTAKES_FILE,
        task=task,
        metric=metric,
        Metric=wording.as_heading(metric),
        **content,
    )
