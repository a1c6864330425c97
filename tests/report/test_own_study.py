"""A user's own study: differences from its baseline, its opening, and merging two people's runs."""

import csv
import io
import json
import re
import subprocess

import numpy as np
import pytest

from longdoc.errors import LongdocError
from longdoc.report.builders import build_table
from longdoc.report.rows import Difference, differences
from longdoc.report.studies_page import answer, what_it_cost, what_was_run
from longdoc.report.table import as_csv, as_latex, as_markdown
from longdoc.stats.intervals import paired_difference
from longdoc.study.results import Results, match_counts
from support.made_up import write_arm, write_corpus
from support.workflow import ROOT, project_of

WOBBLE = np.array([0, 0.005, -0.005])
VARIANTS = {
    name: {"epochs": epochs} for epochs, name in enumerate(["old", "up", "same", "down"], 1)
}


def study_of(folder, seeds=(1, 2, 3), **study):
    plain = {"corpora": ["20news"], "settings": {"method": "truncate"}, "baseline": "old"}
    study = plain | {"variants": VARIANTS} | study
    project = project_of(folder, select=["mine"], seeds=list(seeds), studies={"mine": study})
    for corpus in study["corpora"]:
        write_corpus(project, corpus, documents=200)
    return project


def fill(project, **quality):
    for arm in project.arms["mine"]:
        if arm.variant in quality:
            write_arm(project, arm, quality[arm.variant] + WOBBLE)


def rows_of(project):
    return list(csv.DictReader(io.StringIO(as_csv(build_table(Results(project), "mine")))))


def test_each_row_has_its_difference_interval_and_mark_in_every_form(tmp_path):
    project = study_of(tmp_path)
    fill(project, old=0.7, up=0.9, same=0.705, down=0.5)
    rows = rows_of(project)
    assert [row["Difference"] for row in rows] == ["baseline", "20.0", "0.5", "-20.0", "–"]
    assert [row["Difference mark"] for row in rows] == ["", "better", "", "worse", ""]
    results, (old, up, *_) = Results(project), project.arms["mine"]
    pair = match_counts(results, up, "test"), match_counts(results, old, "test")
    corrected = paired_difference([pair], level=1 - 0.05 / 3)
    ends = float(rows[1]["Difference low"]), float(rows[1]["Difference high"])
    assert ends == pytest.approx((100 * corrected.low, 100 * corrected.high), abs=1e-3)
    table, interval = build_table(results, "mine"), f"(+{ends[0]:.1f} to +{ends[1]:.1f})"
    assert rf"+20.0\* {interval}" in as_markdown(table)
    assert f"+20.0{{*}} {interval}" in as_latex(table)
    assert re.search(r"\\caption\{.*3 comparisons.*\}\n\\label\{tab:mine\}", as_latex(table))
    said = "with old: clearly better (up), clearly worse (down), no clear difference (same)."
    assert said in answer(results, "mine").sentences[0]


def test_finishing_one_row_does_not_change_anothers_interval(tmp_path):
    project = study_of(tmp_path)
    fill(project, up=0.9)
    assert rows_of(project)[1]["Difference"] == "not run"
    fill(project, old=0.7)
    before = rows_of(project)
    assert before[2]["Difference"] == "not run"
    fill(project, same=0.7, down=0.5)
    assert rows_of(project)[1] == before[1]


def test_a_leaking_test_set_is_not_what_is_compared(tmp_path):
    table = build_table(Results(study_of(tmp_path, corpora=["hyperpartisan"])), "mine")
    assert table.header[-3:] == ["Unseen", "Difference", "Dev"]
    assert "points above old in Unseen" in table.notes[1]


def test_one_seed_gives_no_mark(tmp_path):
    project = study_of(tmp_path, seeds=[1])
    fill(project, old=0.5, up=0.9)
    assert build_table(Results(project), "mine").rows[1][3].text == "+40.0 (one seed)"


@pytest.mark.parametrize(
    ("interval", "text"),
    [((0.004, 2), "+1.0* (+0.004 to +2.0)"), ((-0.04, 2), "+1.0 (−0.04 to +2.0)")],
)
def test_rounding_never_hides_which_side_of_zero_an_interval_ends(interval, text):
    assert Difference(None, None, 1.0, interval).cell().text == text


LENGTHS = {"max_length": [128, 256]}
TWO = {"old": {"epochs": 1}, "up": {"epochs": 2}}


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        (
            {"variants": TWO, "vary": LENGTHS},
            [(f"up;max_length={n}", f"old;max_length={n}") for n in (128, 256)],
        ),
        (
            {"variants": TWO, "vary": LENGTHS, "choose": ["max_length"]},
            [("up;max_length=256", "old;max_length=256")],
        ),
        ({"variants": TWO | {"old": LENGTHS}}, [("up", "old;max_length=256")]),
        (
            {"variants": {}, "vary": LENGTHS, "baseline": "max_length=128"},
            [("max_length=256", "max_length=128")],
        ),
        ({"variants": TWO, "corpora": ["20news", "ecthr"]}, [("up", "old")] * 2),
        (
            {"variants": TWO | {"old": {"corpora": ["ecthr"]}}, "corpora": ["20news", "ecthr"]},
            [("up", "old")],
        ),
    ],
)
def test_which_rows_are_compared(tmp_path, study, expected):
    project = study_of(tmp_path, seeds=[1], **study)
    for arm in project.arms["mine"]:
        write_arm(project, arm, [0.5 + arm.settings.max_length / 2000])
    found = differences(Results(project), "mine")
    assert [(each.arm.label, each.baseline.label) for each in found] == expected
    assert all(each.arm.corpus == each.baseline.corpus for each in found)
    assert sum("seed" in row[3].text for row in build_table(Results(project), "mine").rows) == len(
        expected
    )


def test_a_column_of_dashes_is_dropped(tmp_path):
    project = study_of(tmp_path, corpora=["ecthr"], variants={"old": {}})
    fill(project, old=0.7)
    assert "Macro AUC" in build_table(Results(project), "mine").header
    for path in project.metrics_of(project.arms["mine"][0]):
        record = json.loads(path.read_text())
        del record["metrics"]["test"]["macro_auc"]
        path.write_text(json.dumps(record))
    assert "Macro AUC" not in build_table(Results(project), "mine").header


def test_the_opening_counts_a_shared_run_once_and_follows_the_budget(tmp_path):
    study = {"corpora": ["20news"], "settings": {"method": "truncate", "max_length": 360}}
    project = project_of(tmp_path, select=["a", "b"], studies={"a": study, "b": study}, budget=9)
    write_corpus(project, "20news", documents=20)
    arm = project.arms["a"][0]
    write_arm(project, arm, [0.7, 0.8])  # a made-up run takes `max_length` seconds
    project.planned = frozenset(project.metrics_of(arm)[:3])
    said = what_was_run(Results(project))
    assert "2 of 3 runs have finished" in said and "leaves out 2 more" in said
    assert what_it_cost(Results(project)) == (
        "Training took 12.0 min on none. The budget is 9 GPU hours."
    )


def test_the_opening_counts_an_ensembles_members_once(tmp_path):
    variants = {f"at {n}": {"method": "truncate", "max_length": n} for n in (120, 360)}
    study = {"corpora": ["20news"], "variants": variants | {"both": {"method": "ensemble"}}}
    project = project_of(tmp_path, select=["a"], studies={"a": study})
    write_corpus(project, "20news", documents=20)
    for arm in project.arms["a"]:
        write_arm(project, arm, [0.7])
    assert what_it_cost(Results(project)) == "Training took 8.0 min on none."


@pytest.mark.parametrize("their_digest", ["made up", "other data"])
def test_the_documented_way_to_merge_runs(tmp_path, their_digest):
    pack, unpack = re.findall(r"^tar .*", (ROOT / "docs/your-study.md").read_text(), re.MULTILINE)
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder, seeds, digest in ((ours, [1, 2], "made up"), (theirs, [3], their_digest)):
        folder.mkdir()
        project = study_of(folder, seeds, variants=TWO)
        write_corpus(project, "20news", documents=200, digest=digest)
        fill(project, old=0.7, up=0.9)
        (project.metrics_of(project.arms["mine"][0])[0].parent / "model").mkdir()
    subprocess.run(pack, shell=True, cwd=theirs, check=True)
    (theirs / "runs.tar.gz").rename(ours / "runs.tar.gz")
    subprocess.run(unpack, shell=True, cwd=ours, check=True)
    assert [path.parent.name for path in ours.rglob("model")] == ["seed1"]
    study = project.config.studies["mine"].model_dump(exclude_defaults=True)
    merged = project_of(ours, seeds=[1, 2, 3], studies={"mine": study})
    if their_digest == "made up":
        table = build_table(Results(merged), "mine")
        assert "Seeds: 3." in table.notes[-1] and table.rows[1][3].mark == "better"
    else:
        with pytest.raises(LongdocError, match=r"seed3.* other data than the rest of 20news"):
            build_table(Results(merged), "mine")
