"""A few explained test documents, for the report."""

import re

from longdoc.corpora.store import read_corpus
from longdoc.files import read_record, write_record
from longdoc.report.recommendation import FORMAT
from longdoc.serving.model import load
from longdoc.study.project import Project

_CONTEXT = 80
# MIMIC's marks for what was taken out to hide a patient's identity.
_FROM_MIMIC = re.compile(r"\[\*\*.{0,80}\*\*\]")


def write_examples(project: Project) -> None:
    paths = project.paths
    corpus = read_record(paths.recommendation, FORMAT)["corpus"]
    test = read_corpus(paths, corpus).splits["test"] if corpus != "mimic" else []
    if any(_FROM_MIMIC.search(document.text) for document in test):
        test = []
    # One document for each label, as far as they go.
    chosen = list({tuple(document.labels): document for document in reversed(test)}.values())
    chosen = chosen[: project.config.examples]
    examples = []
    predictions = (
        load(paths.model).predict([d.text for d in chosen], explain=True) if chosen else []
    )
    for document, prediction in zip(chosen, predictions, strict=True):
        text = document.text
        passages = {
            label: [
                [
                    text[max(p["start"] - _CONTEXT, 0) : p["start"]],
                    text[p["start"] : p["end"]][:600],
                    text[p["end"] :][:_CONTEXT],
                ]
                for p in found
            ]
            for label, found in list(prediction["explanation"].items())[:3]
        }
        examples.append({"id": document.id, "gold": document.labels, "passages": passages})
    write_record(paths.examples, FORMAT, {"examples": examples})
