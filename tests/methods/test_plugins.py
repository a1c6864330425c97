"""Methods from outside the package: how they are found, named, checked and blamed."""

import json
import subprocess
import sys
from importlib import invalidate_caches

import numpy as np
import pytest

import longdoc
from longdoc.cli import main
from longdoc.errors import LongdocError
from longdoc.methods import registry
from longdoc.methods.registry import checked_scores
from longdoc.methods.saved import save_model
from longdoc.methods.settings import Settings
from longdoc.study.project import Project
from support.workflow import project_of

CONSTANT = """
import longdoc, numpy as np

class Constant(longdoc.Method):
    version = 1
    defaults = {"level": 0.5, "head": "mine", "depth": 2}

    def __init__(self):
        self.level = self.settings["level"]

    def fit(self, train, dev, seed): pass
    def scores(self, texts): return np.full((len(texts), len(self.label_names)), self.level)
    def save(self, folder): pass
    def load(self, folder): pass
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs source as the plug-in `constant`, or removes it."""
    site = tmp_path / "site"
    (info := site / "mine-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(registry, "_STAND_INS", {})

    def installed(source):
        points = "[longdoc.methods]\nconstant = mine_plugin:Constant" if source else ""
        (info / "entry_points.txt").write_text(points)
        (site / "mine_plugin.py").write_text(source or "")
        sys.modules.pop("mine_plugin", None)
        invalidate_caches()
        registry._entry_points.cache_clear()
        registry._plugin.cache_clear()

    yield installed
    installed(None)


def with_study(folder, select=("a",), **study):
    study = {"corpora": ["20news"], "settings": {"method": "constant"}} | study
    return project_of(folder, select=list(select), studies={"a": study})


def test_the_interfaces_load_no_torch_and_nor_do_the_built_in_methods():
    check = (
        "import sys, longdoc; longdoc.Method, longdoc.NeuralMethod\n"
        "from longdoc.methods.registry import BUILT_IN, method_class\n"
        "[method_class(name) for name in BUILT_IN]\n"
        "sys.exit(bool({'torch', 'sklearn', 'scipy', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_its_settings_and_version_name_its_runs(install):
    install(CONSTANT)
    names = [Settings.of("constant").name, Settings.of("constant", level=0.25).name]
    assert Settings.of("constant", level=0.5, window=8).name == names[0]
    for edit in (("version = 1", "version = 2"), ('"depth": 2', '"depth": 3')):
        install(CONSTANT.replace(*edit))
        names.append(Settings.of("constant").name)
    assert len(set(names)) == 4


def test_its_settings_can_be_varied_under_its_own_rules(install, tmp_path):
    install(CONSTANT)
    vary = {"level": ["2e-1", 1], "head": ["other"], "depth": [1.5]}
    arms = with_study(tmp_path, vary=vary).arms["a"]
    assert [tuple(arm.settings.values()) for arm in arms] == [
        (0.2, "other", 1.5),
        (1, "other", 1.5),
    ]
    variants = {"mine": {"method": "constant"}, "theirs": {"method": "truncate"}}
    with pytest.raises(LongdocError, match=r"head of truncate: .*'lwan'"):
        with_study(tmp_path, settings={"head": "other"}, variants=variants)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"vary": {"levle": [1]}}, "Did you mean 'level'"),
        ({"vary": {"level": ["high"]}}, "vary.level: .*number"),
        ({"settings": {"level": 1, "method": "constnt"}}, "Did you mean 'constant'"),
    ],
)
def test_a_mistake_gets_a_suggestion(install, tmp_path, study, message):
    install(CONSTANT)
    with pytest.raises(LongdocError, match=rf"mine\.yaml, line \d+: .*{message}"):
        with_study(tmp_path, **study)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("Constant = 3", "not a subclass"),
        (CONSTANT.replace("def load", "def lode"), "it lacks load"),
        (CONSTANT.replace("0.5", "object()"), "plain numbers and text"),
    ],
)
def test_a_broken_one_stops_only_what_uses_it(install, tmp_path, caplog, source, cause):
    install(source)
    with pytest.raises(LongdocError, match=f"'constant', from mine, does not load: .*{cause}"):
        with_study(tmp_path)
    project = with_study(tmp_path, select=["park"])
    assert "park_methods" in project.arms and "a" not in project.arms


def test_a_job_without_the_plug_in_knows_its_runs(install, tmp_path):
    install(CONSTANT)
    project = with_study(tmp_path, vary={"level": [0.1, 0.2]})
    snapshot, runs = project.snapshot(), list(project.runs)
    install(CONSTANT.replace("version = 1", "version = 2"))
    with pytest.raises(LongdocError, match="changed its version"):
        Project.from_snapshot(snapshot)
    install(None)
    assert list(Project.from_snapshot(snapshot).runs) == runs


def test_plan_counts_its_runs(install, tmp_path, capsys):
    install(CONSTANT)
    with_study(tmp_path, vary={"level": [0.1, 0.2]})
    main(["plan", "--json", "--configfile", str(tmp_path / "mine.yaml")])
    assert json.loads(capsys.readouterr().out)["total"]["to_do"] == 10


def test_a_saved_model_names_its_method_and_no_path(install, tmp_path):
    install(CONSTANT)
    settings, labels = Settings.of("constant", level=0.75), ["a", "b"]
    save_model(
        tmp_path / "m", settings.new_method("multilabel", labels), settings, "multilabel", labels
    )
    assert "mine_plugin" not in (tmp_path / "m" / "longdoc.json").read_text()
    assert longdoc.load(tmp_path / "m").predict(["x"])[0]["scores"] == {"a": 0.75, "b": 0.75}
    install(CONSTANT.replace("self.level)", "self.levle)"))
    with pytest.raises(LongdocError, match="'constant' failed with AttributeError"):
        longdoc.load(tmp_path / "m").predict(["x"])
    install(None)
    with pytest.raises(LongdocError, match=r"needs the method 'constant'.*installed"):
        longdoc.load(tmp_path / "m")


@pytest.mark.parametrize(
    "scores", [[0.5, 0.5], [[0.5], [0.5]], [[0, 2], [0, 1]], [[np.nan] * 2] * 2]
)
def test_scores_of_the_wrong_shape_or_range_are_refused(scores):
    with pytest.raises(LongdocError, match="the method 'mine' gave scores"):
        checked_scores("mine", scores, 2, 2)
