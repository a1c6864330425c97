# How jobs are launched, and what they ask of the machine or the cluster.

import shutil

from longdoc.cluster import requests
from longdoc.cluster.claim import forget_finished
from longdoc.cluster.controller import take_control
from longdoc.cluster.job_step import keep_slurm_conf
from longdoc.study.estimates import tokens_read

CLUSTER, HARDWARE = PROJECT.config.cluster, PROJECT.config.hardware
# A job's own Snakemake, on the node, is what builds its command line.
IN_CLUSTER_JOB = workflow.remote_exec
HAS_LOCAL_GPU = shutil.which("nvidia-smi") is not None
HELD = []

if IN_CLUSTER_JOB:
    keep_slurm_conf()


def start_campaign():
    executor = workflow.executor_plugin.name
    try:
        HELD.append(take_control(PATHS, on_slurm=executor == "slurm"))
    except LongdocError as error:
        refuse(error)


def launched(name, most=sys.maxsize):
    """A script's command line, through accelerate, on at most `most` devices."""
    processes = min(max(CLUSTER.gpus, 1) if IN_CLUSTER_JOB else HARDWARE.processes, most)
    # Huge pages spare a CPU most of its page faults.
    environment = ["env", "HF_HUB_OFFLINE=1", "THP_MEM_ALLOC_ENABLE=1"]
    if IN_CLUSTER_JOB and CLUSTER.gpus and CLUSTER.require_gpu:
        environment.append("LONGDOC_REQUIRE_GPU=1")
    # Every option is given, so that no user's own accelerate config applies.
    options = ["--quiet", "--num_machines=1", "--mixed_precision=no", "--dynamo_backend=no"]
    options += ["--multi_gpu", "--main_process_port=0"] if processes > 1 else []
    launcher = [PYTHON, "-m", "accelerate.commands.launch", f"--num_processes={processes}"]
    return [*environment, *launcher, *options, *job(name)[1:]]


def training_threads(wildcards):
    """Taking every core is what keeps two local jobs off one GPU."""
    return timing_threads(wildcards) if HAS_LOCAL_GPU else HARDWARE.threads


def timing_threads(wildcards):
    return workflow.cores if workflow.local_exec and not IN_CLUSTER_JOB else HARDWARE.threads


def run_settings(wildcards):
    return PROJECT.runs[wildcards.corpus, wildcards.run]


def tapt_settings(wildcards):
    return PROJECT.pretrainings[wildcards.corpus, wildcards.run]


def brief_settings(wildcards):
    """Stands in for a job that makes about one pass with the largest of the models."""
    return Settings.of("cogltx", epochs=1)


def on_gpus(settings_of, most=sys.maxsize, tapt=False):
    return sized(settings_of, tapt) | requests.placement(CLUSTER, min(CLUSTER.gpus, most))


def on_cpus():
    return sized(lambda wildcards: None) | requests.placement(CLUSTER)


def sized(settings_of, tapt=False):
    def runtime(wildcards, attempt):
        return requests.minutes(CLUSTER, wildcards.corpus, settings_of(wildcards), attempt, tapt)

    def mem_mb(wildcards, attempt):
        return requests.megabytes(CLUSTER, wildcards.corpus, settings_of(wildcards), attempt)

    return {"runtime": runtime, "mem_mb": mem_mb}


def run_priority(wildcards):
    """First seeds first, for an early draft of the report; in a comparison, cheapest first.

    Below 0, so that what the runs wait for, and the report, come before any of them.
    """
    cost = round(tokens_read(run_settings(wildcards), 2000))
    return -1 - (cost if PROJECT.config.recommend else int(wildcards.seed))
