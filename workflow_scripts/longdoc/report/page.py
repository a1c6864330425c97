"""`report.html`: one page, with its figures inside it."""

import base64
from pathlib import Path

import jinja2

import longdoc
from longdoc.files import write_text
from longdoc.report.corpus_tables import audit_table
from longdoc.report.exhibits import build_table
from longdoc.report.results import Results
from longdoc.study.exhibits import caption, is_figure
from longdoc.study.needs import Needs
from longdoc.study.project import Project


def write_page(project: Project) -> None:
    results, corpora = Results(project), project.corpora_of(project.selected)

    def picture(name: str) -> str:
        png = project.paths.figure(name)[1].read_bytes()
        return f"data:image/png;base64,{base64.b64encode(png).decode()}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        version=longdoc.__version__,
        studies={study: build_table(results, study) for study in project.selected},
        corpora=corpora,
        audit=audit_table(results, corpora),
        left_out=Needs(project).left_out(project.selected),
        exhibits={
            name: (caption(name), None if is_figure(name) else build_table(results, name))
            for name in project.exhibits_of(project.selected)
        },
        picture=picture,
    )
    write_text(project.paths.report, page)
