"""`report.html`: one page, with its figures inside it."""

import base64
import json
from collections import Counter
from pathlib import Path

import jinja2
from PIL import Image

import longdoc
from longdoc.files import read_record, write_text
from longdoc.report.builders import build_table
from longdoc.report.comparison.page import is_comparison, write_comparison_page
from longdoc.report.corpus_tables import audit_table
from longdoc.report.overview import answer, own_studies, what_it_cost, what_was_run
from longdoc.report.recommendation import FORMAT
from longdoc.report.results import Results
from longdoc.report.verdicts import (
    CONTRADICTED,
    NOT_RUN,
    STAND_IN,
    SUPPORTED,
    UNDECIDED,
    judge_claims,
)
from longdoc.study.needs import Needs
from longdoc.study.project import Project
from longdoc.study.tables_and_figures import EFFECTS, PAPERS, describe, is_figure

_VERDICTS = (SUPPORTED, CONTRADICTED, UNDECIDED, NOT_RUN)


def write_page(project: Project) -> None:
    (write_comparison_page if is_comparison(project) else _write_studies_page)(project)


def _write_studies_page(project: Project) -> None:
    results, studies = Results(project), project.selected
    corpora, fed = project.corpora_of(studies), project.fed_by(studies)
    audit, overlaps = audit_table(results, corpora)
    audit.drop_empty_columns()
    judgements = judge_claims(results, studies)

    def picture(name: str) -> str:
        png = project.paths.figure(name)[1].read_bytes()
        return f"data:image/png;base64,{base64.b64encode(png).decode()}"

    def key_of(name: str) -> dict[str, str]:
        with Image.open(project.paths.figure(name)[1]) as png:
            return json.loads(png.info.get("Key", "{}"))

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "picture": picture,
        "key_of": key_of,
        "caption": describe,
        "effects": EFFECTS,
        "has_runs": lambda name: any(map(results.finished, project.arms[name])),
        "is_figure": is_figure,
        "table": lambda name: build_table(results, name),
    }
    advised = project.config.recommend
    papers = {paper: [name for name in fed if name.startswith(paper)] for paper in PAPERS}
    page = templates.get_template("page.html").render(
        version=longdoc.__version__,
        what_was_run=what_was_run(results),
        what_it_cost=what_it_cost(results),
        answers=[answer(results, study) for study in own_studies(project)],
        left_out=Needs(project).left_out(studies),
        judgements=judgements,
        tally=Counter(sorted((each.verdict for each in judgements), key=_VERDICTS.index)),
        stand_in=STAND_IN,
        margin=project.config.margin,
        papers={paper: names for paper, names in papers.items() if names},
        advice=advised and read_record(project.paths.recommendation, FORMAT),
        examples=advised and read_record(project.paths.examples, FORMAT)["examples"],
        studies=studies,
        corpora=corpora,
        audit=audit,
        overlaps=overlaps,
    )
    write_text(project.paths.report, page)
