"""The code's layers, and the docs that are made from it."""

import ast
import re
import runpy

import pytest

from longdoc.methods.registry import BUILT_IN
from longdoc.study.targets import TABLES_AND_FIGURES
from support.workflow import ROOT


def branches_on_a_methods_name(source):
    """The lines that compare a `method` with a name, or look one up in a table of names."""

    def names(node):
        constants = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
        used = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        return bool(constants & set(BUILT_IN) or used & tables)

    def is_method(node):
        return bool(re.search(r"""\bmethod(["']\])?$""", ast.unparse(node)))

    tree, tables, found = ast.parse(source), set(), []
    for node in tree.body:
        if isinstance(node, ast.Assign) and names(node.value):
            tables |= {ast.unparse(target) for target in node.targets}
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, _, others):
                parts = [left, *others]
            case ast.Subscript(table, key) | ast.Call(ast.Attribute(table, "get"), [key, *_]):
                parts = [table, key]
            case ast.Match(subject, cases):
                parts = [subject, *(case.pattern for case in cases)]
            case _:
                continue
        if any(map(is_method, parts)) and any(map(names, parts)):
            found.append(node.lineno)
    return found


@pytest.mark.parametrize(
    "source",
    [
        "if settings.method == 'cogltx': pass",
        "x = used['method'] in ('tobert', 'random')",
        "x = {'cogltx': 9}.get(arm.settings.method, 1)",
        "SIMPLE = ('truncate',)\nx = method in SIMPLE",
        "match method:\n  case 'linear': pass",
    ],
)
def test_a_branch_on_a_methods_name_is_recognised(source):
    assert branches_on_a_methods_name(source)


def test_nothing_outside_the_methods_folder_branches_on_a_methods_name():
    package = ROOT / "workflow_scripts" / "longdoc"
    sources = {f: f.read_text() for f in package.rglob("*.py") if "methods" not in f.parts}
    found = {str(file): branches_on_a_methods_name(source) for file, source in sources.items()}
    assert not {file: lines for file, lines in found.items() if lines}


def test_the_references_are_current():
    for name, page in runpy.run_path(str(ROOT / "tools/references.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == page() + "\n", "run `make references`"


def test_the_results_page_gives_the_committed_runs_and_none_is_missing():
    page = runpy.run_path(str(ROOT / "tools/results_page.py"))["page"]()
    assert (ROOT / "docs/results.md").read_text() == page
    assert not re.search(r"\| not run|\(\d+ of \d+\) \|", page)


def test_the_manual_gives_the_committed_benchmarks():
    tool = runpy.run_path(str(ROOT / "tools/benchmark_tables.py"))
    for page in tool["PAGES"]:
        assert tool["SLOT"].search(page.read_text())
        assert page.read_text() == tool["filled"](page)


def test_every_table_and_figure_is_in_the_fidelity_page():
    named = re.findall(
        r"`((?:dai|park)_(?:table|figure)\d+)`", (ROOT / "docs/fidelity.md").read_text()
    )
    assert set(named) == set(TABLES_AND_FIGURES)


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), ROOT / "examples/README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text()):
            file = page.parent / (target or page.name)
            assert file.exists(), f"{page} links to {target}"
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page} links to {target}#{anchor}"
