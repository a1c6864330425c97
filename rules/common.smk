# Loads the config, and holds the functions that the rules share.

import os
import re
import sys
from pathlib import Path

ROOT = Path(workflow.basedir)
sys.path.insert(0, str(ROOT / "workflow_scripts"))

from longdoc.campaign.environments import build_in_isolation
from longdoc.campaign.environments import environment_files
from longdoc.campaign.environments import with_setup
from longdoc.errors import LongdocError
from longdoc.base.files import explained
from longdoc.study.catalog import CORPORA
from longdoc.study.catalog import SOURCES
from longdoc.base.limits import SPLITS
from longdoc.study.targets import PAPERS
from longdoc.study.targets import describe
from longdoc.study.targets import is_figure
from longdoc.study.project import load_project
from longdoc.jobs.needs import Needs
from longdoc.methods.registry import is_plugin
from longdoc.jobs.reruns import Reruns
from longdoc.jobs.reruns import Scheduler
from longdoc.jobs.reruns import source_files


def exit_with_error(message):
    """Stop with the message alone: Snakemake would add a traceback to any exception."""
    print(f"error: {message}", file=sys.stderr, flush=True)
    os._exit(1)


def planned_budget(project):
    """Only the controller plans, and only once. A job's own Snakemake is told what to make."""
    if project.config.budget is None or not workflow.is_main_process:
        return None
    from longdoc.campaign.budget import Budget  # here, since only a controller needs its libraries

    budget = Budget(project)
    budget.apply()
    if shortfall := budget.shortfall():
        if not project.planned:
            raise LongdocError(shortfall)
        print(f"warning: {shortfall}", file=sys.stderr)
    print(budget.in_brief(), file=sys.stderr)
    return budget


try:
    PROJECT = load_project(
        [ROOT / "config.yaml", *map(Path, workflow.config_settings.configfiles)],
        dict(workflow.config_settings.config),
    )
    BUDGET = planned_budget(PROJECT)
    SETTINGS = PROJECT.snapshot()
except LongdocError as error:
    exit_with_error(error)
except OSError as error:
    exit_with_error(explained(error))

PATHS = PROJECT.paths
NEEDS = Needs(PROJECT)
ALREADY_PRINTED = set()
USES_CONDA = "conda" in {m.name.lower() for m in workflow.deployment_settings.deployment_method}
# Without conda, jobs use Snakemake's own Python, whether or not its venv is activated.
PYTHON = "python" if USES_CONDA else sys.executable
TRAIN_ENV = str(environment_files(PROJECT)["train"])

if USES_CONDA:
    build_in_isolation(PROJECT)


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def script_of(name):
    return [str(ROOT / "workflow_scripts" / "run_job.py"), name, "--settings", str(SETTINGS)]


def job(name, python=PYTHON):
    """The start of the command line that runs a job."""
    setup = PROJECT.config.cluster.setup if workflow.remote_exec else None
    return with_setup(setup, [python, *script_of(name)])


def python_for(*runs):
    """Snakemake's own, unless one locked environment is sure to have all that the runs need."""
    is_unusual = any(is_plugin(settings.method) or settings.members for settings in runs)
    return sys.executable if is_unusual else PYTHON


def wait_for_corpus(corpus):
    unseen = "test_unseen" in PROJECT.catalog[corpus].splits
    (checkpoints.prepare_with_unseen if unseen else checkpoints.prepare).get(corpus=corpus)


RERUNS = Reruns(
    NEEDS,
    Scheduler(
        workflow.is_main_process,
        wait_for_corpus,
        ancient,
        canaries=lambda: canaries() if submits_to_slurm() else None,
    ),
)


def or_exit(function, *arguments):
    try:
        return function(*arguments)
    except LongdocError as error:
        exit_with_error(error)


def raw_inputs(wildcards):
    return or_exit(RERUNS.preparation, wildcards.corpus)


def results_behind(name):
    """What a table or figure is made from. Says, once for each source, what must be left out."""
    for message in NEEDS.left_out(PROJECT.studies_behind(name)):
        if message not in ALREADY_PRINTED and workflow.is_main_process:
            ALREADY_PRINTED.add(message)
            print(message, file=sys.stderr)
    return NEEDS.to_show(name)


def corpus_facts(wildcards):
    return results_behind("lengths")


def files_of(target):
    return PATHS.figure(target) if is_figure(target) else PATHS.table(target)


def tables_and_figures(studies):
    """The files of the studies' own tables and figures, and of the papers' that they feed."""
    files = [file for study in studies for file in PATHS.table(study) + PATHS.figure(study)]
    return files + [file for name in PROJECT.fed_by(studies) for file in files_of(name)]


def table_or_figure_inputs(wildcards):
    return RERUNS.report(wildcards.name, results_behind(wildcards.name))


def all_results(wildcards):
    return RERUNS.report("summary", NEEDS.results_of(PROJECT.selected))


def recommendation_inputs(wildcards):
    return or_exit(RERUNS.recommendation, results_behind("by_label"))


def recommendation_files():
    files = [PATHS.recommendation, PATHS.examples, *PATHS.figure("by_length")]
    return [*files, *PATHS.table("by_label")] if PROJECT.config.recommend else []


def runs_that(**traits):
    """Those whose method has these class attributes, as a pattern."""
    runs = PROJECT.runs.values()
    return one_of({s.name for s in runs if all(getattr(s.kind, k) == v for k, v in traits.items())})


def in_report(files, category):
    """Marks the files for `snakemake --report`. Their caption is the rule's `params.caption`."""
    marked = []
    for file in files:
        labels = {"name": "{name}", "format": file.suffix.removeprefix(".")}
        marked.append(report(file, caption="caption.rst", category=category, labels=labels))
    return marked


def caption_of(wildcards):
    """With its punctuation escaped, since Snakemake reads it as reStructuredText."""
    study = PROJECT.config.studies.get(wildcards.name)
    text = (study.title or wildcards.name) if study else describe(wildcards.name)
    return re.sub(r"[^\w ]|_", r"\\\g<0>", " ".join(text.split()))


wildcard_constraints:
    corpus=one_of(PROJECT.catalog),
    backbone=one_of(PROJECT.backbones),
    seed=r"\d+",
