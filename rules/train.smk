# Tokens and a backbone -> `runs/<corpus>/<run>/seed<N>/`.


rule fine_tune:
    input:
        lambda w: or_exit(RERUNS.training, w.corpus, w.run, w.seed),
    output:
        PATHS.metrics("{corpus}", "{run}", "{seed}"),
    log:
        PATHS.log("train", "{corpus}", "{run}", "seed{seed}"),
    wildcard_constraints:
        run=runs_that(neural=True),
    priority: run_priority
    conda:
        TRAIN_ENV
    threads: training_threads
    resources:
        **on_gpus(run_settings),
    params:
        job=lambda w: training_job("fine_tune", python=python_for(run_settings(w))),
    shell:
        "{params.job:q} --log {log:q}"
        " corpus={wildcards.corpus} run={wildcards.run} seed={wildcards.seed}"


# Every method that learns from documents and is not neural.
rule fit_linear:
    input:
        lambda w: or_exit(RERUNS.training, w.corpus, w.run, w.seed),
    output:
        PATHS.metrics("{corpus}", "{run}", "{seed}"),
    log:
        PATHS.log("train", "{corpus}", "{run}", "seed{seed}"),
    wildcard_constraints:
        run=runs_that(neural=False, combines=False),
    conda:
        "../envs/data.yaml"
    threads: PROJECT.config.hardware.threads
    resources:
        **on_cpus(),
    params:
        job=lambda w: job("fit_linear", python_for(run_settings(w))),
    shell:
        "{params.job:q} --log {log:q}"
        " corpus={wildcards.corpus} run={wildcards.run} seed={wildcards.seed}"


rule _combine:
    input:
        lambda w: or_exit(RERUNS.combination, w.corpus, w.run, w.seed),
    output:
        PATHS.metrics("{corpus}", "{run}", "{seed}"),
    log:
        PATHS.log("train", "{corpus}", "{run}", "seed{seed}"),
    wildcard_constraints:
        run=runs_that(combines=True),
    conda:
        "../envs/data.yaml"
    resources:
        **on_cpus(),
    params:
        job=lambda w: job("combine_runs", python_for(*run_settings(w).members)),
    shell:
        "{params.job:q} --log {log:q}"
        " corpus={wildcards.corpus} run={wildcards.run} seed={wildcards.seed}"


rule measure_speed:
    input:
        lambda w: or_exit(RERUNS.speed, w.corpus, w.timing),
    output:
        PATHS.speed("{corpus}", "{timing}"),
    log:
        PATHS.log("speed", "{corpus}", "{timing}"),
    conda:
        TRAIN_ENV
    threads: timing_threads
    resources:
        **for_one_pass(lambda w: PROJECT.timings[w.corpus, w.timing]),
    params:
        job=lambda w: training_job(
            "measure_speed", 1, python_for(*PROJECT.timings[w.corpus, w.timing])
        ),
    shell:
        "{params.job:q} --log {log:q} corpus={wildcards.corpus} timing={wildcards.timing}"
