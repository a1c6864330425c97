"""configs/smoke.yaml: every rule, method, table and figure, for real."""

import csv
import re

import yaml

from longdoc.study.exhibits import EXHIBITS, is_figure
from longdoc.study.methods import METHODS
from support.smoke import write_smoke_inputs
from support.workflow import ROOT, Workflow


def test_the_smoke_config(tmp_path):
    workflow = Workflow(tmp_path, **yaml.safe_load((ROOT / "configs/smoke.yaml").read_text()))
    results = tmp_path / "results" / "smoke"
    write_smoke_inputs(results)
    jobs = workflow.run().jobs

    source = "".join(file.read_text() for file in (ROOT / "rules").iterdir())
    # tests/test_download.py covers the one rule that needs a server.
    assert set(re.findall(r"^(?:rule|checkpoint) (\w+):", source, re.MULTILINE)) - set(jobs) == {
        "download"
    }
    with (results / "summary.csv").open() as file:
        assert {row["method"] for row in csv.DictReader(file)} == set(METHODS)
    for name in EXHIBITS:
        if is_figure(name):
            assert (results / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        else:
            assert not re.search(
                "not (run|prepared)|nan", (results / f"tables/{name}.md").read_text()
            )
    assert "Nothing to be done" in workflow.run().output
