# How jobs are launched, and what they ask of the machine or the cluster.

import shutil
import time
from contextlib import suppress
from functools import cache, lru_cache

from longdoc.campaign import requests
from longdoc.study.run_lock import forget_finished
from longdoc.campaign.controller import obey_supervisor
from longdoc.campaign.controller import take_control
from longdoc.campaign.patches.slurm_plugin import keep_slurm_conf
from longdoc.jobs.launch import training_command
from longdoc.campaign.environments import with_setup
from longdoc.study.canaries import Canaries
from longdoc.study.costs import relative_cost
from longdoc.study.exported import check_model_folder
from longdoc.study.exported import record_earlier_export
from longdoc.methods.settings import backbone_slug
from longdoc.methods.settings import plain_masked_lm

CLUSTER, HARDWARE = PROJECT.config.cluster, PROJECT.config.hardware
# A job's own Snakemake, on the node, is what builds its command line.
IN_CLUSTER_JOB = workflow.remote_exec
HAS_LOCAL_GPU = shutil.which("nvidia-smi") is not None
HELD_LOCKS = []

if IN_CLUSTER_JOB:
    keep_slurm_conf()


def start_campaign():
    obey_supervisor(has_cluster_jobs=workflow.non_local_exec)
    HELD_LOCKS.append(or_exit(take_control, PATHS, submits_to_slurm()))
    if BUDGET:
        BUDGET.keep()
    if PROJECT.config.recommend:
        or_exit(check_model_folder, PATHS)
        record_earlier_export(PATHS)


def training_job(name, most=sys.maxsize, python=PYTHON):
    """A training job's command line, on at most `most` devices."""
    processes = min(max(CLUSTER.gpus, 1) if IN_CLUSTER_JOB else HARDWARE.processes, most)
    require_gpu = bool(IN_CLUSTER_JOB and CLUSTER.gpus and CLUSTER.require_gpu)
    command = training_command(python, processes, require_gpu=require_gpu)
    return with_setup(CLUSTER.setup if IN_CLUSTER_JOB else None, [*command, *script_of(name)])


def training_threads(wildcards):
    """Taking every core is what keeps two local jobs off one GPU."""
    return timing_threads(wildcards) if HAS_LOCAL_GPU else HARDWARE.threads


def timing_threads(wildcards):
    return workflow.cores if workflow.local_exec and not IN_CLUSTER_JOB else HARDWARE.threads


def run_settings(wildcards):
    return PROJECT.runs[wildcards.corpus, wildcards.run]


def tapt_settings(wildcards):
    return PROJECT.pretrainings[wildcards.corpus, wildcards.run]


def submits_to_slurm():
    """Also true of a dry run, which hides the executor but keeps the threads that it asked for."""
    if workflow.dryrun:
        return workflow.execution_settings.use_threads
    return getattr(workflow.executor_plugin, "name", None) == "slurm"


@cache
def canaries():
    return Canaries(PROJECT)


@lru_cache(maxsize=1)
def prices_at(minute):
    """The jobs that become ready together share one look at the finished runs."""
    from longdoc.study.prices import Prices  # here, since only a controller needs its libraries

    return Prices(PROJECT)


def price_of(corpus, settings, tapt):
    if submits_to_slurm():
        # A damaged record is for the job that reads it to report. It must not stop the campaign.
        with suppress(LongdocError, OSError):
            return prices_at(time.monotonic() // 60).of(corpus, settings, tapt)


def on_gpus(settings_of, tapt=False):
    """Snakemake asks for the time again when the job is ready, and so after its canary."""

    def runtime(wildcards, attempt):
        corpus, settings = wildcards.corpus, settings_of(wildcards)
        price = price_of(corpus, settings, tapt)
        return requests.minutes(CLUSTER, corpus, settings, attempt, tapt, price)

    return (
        time_and_memory(settings_of)
        | {"runtime": runtime}
        | requests.placement(CLUSTER, CLUSTER.gpus)
    )


def for_one_pass(runs_of, tapt=False):
    """For a job that measures some runs, one after another, on one GPU."""

    def runtime(wildcards, attempt):
        runs = runs_of(wildcards)
        return requests.one_pass_minutes(CLUSTER, wildcards.corpus, runs, attempt, tapt)

    def mem_mb(wildcards, attempt):
        runs = runs_of(wildcards) or [None]
        return max(requests.megabytes(CLUSTER, wildcards.corpus, run, attempt) for run in runs)

    placement = requests.placement(CLUSTER, min(CLUSTER.gpus, 1))
    return {"runtime": runtime, "mem_mb": mem_mb} | placement


def canary_inputs(wildcards):
    return PATHS.backbone(backbone_slug(canaries().named[wildcards.canary].settings.backbone))


def for_canary():
    def runtime(wildcards, attempt):
        return requests.canary_minutes(CLUSTER, attempt)

    def mem_mb(wildcards, attempt):
        settings = canaries().named[wildcards.canary].settings
        return requests.megabytes(CLUSTER, None, settings, attempt)

    return {"runtime": runtime, "mem_mb": mem_mb} | requests.placement(CLUSTER, CLUSTER.gpus)


def on_cpus():
    return time_and_memory(lambda wildcards: None) | requests.placement(CLUSTER)


def time_and_memory(settings_of):
    def runtime(wildcards, attempt):
        return requests.minutes(CLUSTER, wildcards.corpus, settings_of(wildcards), attempt)

    def mem_mb(wildcards, attempt):
        return requests.megabytes(CLUSTER, wildcards.corpus, settings_of(wildcards), attempt)

    return {"runtime": runtime, "mem_mb": mem_mb}


def run_priority(wildcards):
    """First seeds first, for an early draft of the report; in a comparison, cheapest first.

    Below 0, so that what the runs wait for, and the report, come before any of them.
    """
    cost = relative_cost(run_settings(wildcards))
    return -1 - (cost if PROJECT.config.recommend else int(wildcards.seed))
