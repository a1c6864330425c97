# With `recommend` set: that study's runs -> `model/`, the reason for it, and explained examples.

from longdoc.jobs.reruns import RefitReruns

REFITS = RefitReruns(NEEDS, RERUNS.scheduler)


# No rule asks for a refit. One that was asked for by name is exported in place of its run's model.
rule _refit:
    input:
        lambda w: or_exit(REFITS.refit, w.corpus, w.run, w.seed),
    output:
        PATHS.refit("{corpus}", "{run}", "{seed}"),
    log:
        PATHS.log("refit", "{corpus}", "{run}", "seed{seed}"),
    wildcard_constraints:
        run=runs_that(neural=False),
    conda:
        "../envs/data.yaml"
    threads: PROJECT.config.hardware.threads
    resources:
        **on_cpus(),
    params:
        job=lambda w: job("refit", python_for(run_settings(w))),
    shell:
        "{params.job:q} --log {log:q}"
        " corpus={wildcards.corpus} run={wildcards.run} seed={wildcards.seed}"


rule _refit_neural:
    input:
        lambda w: or_exit(REFITS.refit, w.corpus, w.run, w.seed),
    output:
        PATHS.refit("{corpus}", "{run}", "{seed}"),
    log:
        PATHS.log("refit", "{corpus}", "{run}", "seed{seed}"),
    wildcard_constraints:
        run=runs_that(neural=True),
    conda:
        TRAIN_ENV
    threads: training_threads
    resources:
        **on_gpus(run_settings),
    params:
        job=lambda w: training_job("refit_neural", python=python_for(run_settings(w))),
    shell:
        "{params.job:q} --log {log:q}"
        " corpus={wildcards.corpus} run={wildcards.run} seed={wildcards.seed}"


# It writes `model/` too. As an output, that would be deleted before its successor exists.
rule recommend:
    input:
        recommendation_inputs,
        lambda w: REFITS.finished_refits(),
    output:
        PATHS.recommendation,
    log:
        PATHS.log("recommend"),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("recommend_model"),
    shell:
        "{params.job:q} --log {log:q}"


rule explain_examples:
    input:
        PATHS.recommendation,
        source_files("model/*.py"),
    output:
        PATHS.examples,
    log:
        PATHS.log("examples"),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        # Snakemake's own Python, since no one environment can load every kind of model.
        job=job("explain_examples", python=sys.executable),
    shell:
        "{params.job:q} --log {log:q}"
