"""The model card: what a person who is handed `model/` needs to know. It quotes no document."""

import longdoc
from longdoc.base.text import markdown_safe
from longdoc.base.wording import counted, percent, sets
from longdoc.model.assessment import Assessment
from longdoc.report.table import Table, as_markdown
from longdoc.selection.exported_model import ExportedModel
from longdoc.stats.review import decision_lines, precision_to_suggest

_MOST_LABELS = 100
_USAGE_EXAMPLE = """```python
import longdoc
model = longdoc.load("model")  # this folder
model.predict(["A new document ..."]{review})
```"""


def _labels(model: ExportedModel, counts: list[int]) -> str:
    predictions, is_multilabel = model.description.predictions, model.gold.task == "multilabel"
    header = ["Label", "Trained on", "Scored on", "Precision", "Recall"]
    table = Table("Labels", header + ["Threshold"] * is_multilabel)
    columns, thresholds = predictions.by_label, model.calibration.thresholds
    for label in sorted(range(len(counts)), key=lambda label: -counts[label])[:_MOST_LABELS]:
        table.add(
            predictions.labels[label],
            *(f"{count:,}" for count in (counts[label], columns["documents"][label])),
            percent(columns["precision"][label]) if columns["predicted"][label] else "–",
            percent(columns["recall"][label]) if columns["documents"][label] else "–",
            *[f"{thresholds[label]:.2f}"] * is_multilabel,
        )
    if len(counts) > _MOST_LABELS:
        table.notes.append(f"These are the {_MOST_LABELS} most frequent. longdoc.json has all.")
    return as_markdown(table).strip()


def _limits(model: ExportedModel) -> list[str]:
    limits = [
        "The figures hold for documents like those that it was trained on. Check newer ones with "
        "`longdoc evaluate`.",
        "It knows only these labels, and cannot tell that a document is of a new kind.",
    ]
    if read := model.settings and model.settings.get("max_length"):
        limits.append(f"It reads {read:,} tokens of a document at most.")
    if model.gold.task == "multilabel":
        limits.append("A promised precision covers the labels that it gives, not those it misses.")
    limits.append("Its files hold no document, but may reveal words that the documents had.")
    return limits


def model_card(model: ExportedModel, assessed: Assessment) -> str:
    gold, description, training = model.gold, model.description, assessed.training
    how_many = "any number of" if gold.task == "multilabel" else "one of"
    data = f"It was trained on {counted(training.documents, 'document')}: {sets(model.splits)}."
    if lengths := training.length_percentiles:
        data += f" Nine in ten have {lengths[5]:,.0f} to {lengths[95]:,.0f} characters."
    precision = precision_to_suggest(model.take_over)
    parts = [
        f"# A document classifier: {markdown_safe(model.name)}",
        f"It gives a document {how_many} {counted(len(gold.labels), 'label')}. Its scores are "
        f"probabilities, calibrated on {counted(model.calibrated_on, 'held-out document')}. "
        f"Made by longdoc {longdoc.__version__}.",
        _USAGE_EXAMPLE.format(review=f", precision={precision}" if precision else ""),
        "## Data",
        data,
        "## Quality",
        description.source,
        "\n".join(f"- {line}" for line in decision_lines(description.predictions, model.take_over)),
        _labels(model, training.label_counts),
        "## Limits",
        "\n".join(f"- {limit}" for limit in _limits(model)),
    ]
    return "\n\n".join(parts) + "\n"
