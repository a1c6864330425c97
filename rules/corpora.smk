# Raw files -> `data/<corpus>/`, and the facts about each corpus that `runs/` keeps.

WITH_UNSEEN = [name for name, info in CORPORA.items() if "test_unseen" in info.splits]


rule download:
    output:
        PROJECT.raw.download_dir() / "{source}" / "{name}",
    log:
        PATHS.log("download", "{source}", "{name}"),
    wildcard_constraints:
        source=one_of(SOURCES),
        name=one_of(file.name for files in NEEDS.missing.values() for file in files if file.url),
    localrule: True
    conda:
        "../envs/data.yaml"
    params:
        job=job("download_file"),
    shell:
        "{params.job:q} --log {log:q} source={wildcards.source} name={wildcards.name}"


checkpoint prepare:
    input:
        raw_inputs,
    output:
        [PATHS.prepared("{corpus}", split) for split in SPLITS],
        PATHS.manifest("{corpus}"),
    log:
        PATHS.log("prepare", "{corpus}"),
    wildcard_constraints:
        corpus=one_of(name for name in PROJECT.catalog if name not in WITH_UNSEEN),
    conda:
        "../envs/data.yaml"
    resources:
        **on_cpus(),
    params:
        job=job("prepare_corpus"),
    shell:
        "{params.job:q} --log {log:q} corpus={wildcards.corpus}"


# The same with one more output. `use rule` would not make a checkpoint.
checkpoint prepare_with_unseen:
    input:
        raw_inputs,
    output:
        [PATHS.prepared("{corpus}", split) for split in (*SPLITS, "test_unseen")],
        PATHS.manifest("{corpus}"),
    log:
        PATHS.log("prepare", "{corpus}"),
    wildcard_constraints:
        corpus=one_of(WITH_UNSEEN),
    conda:
        "../envs/data.yaml"
    resources:
        **on_cpus(),
    params:
        job=job("prepare_corpus"),
    shell:
        "{params.job:q} --log {log:q} corpus={wildcards.corpus}"


rule describe:
    input:
        lambda w: RERUNS.description(w.corpus),
    output:
        PATHS.description("{corpus}"),
        PATHS.gold("{corpus}"),
    log:
        PATHS.log("describe", "{corpus}"),
    localrule: True
    conda:
        "../envs/data.yaml"
    params:
        job=job("describe_corpus"),
    shell:
        "{params.job:q} --log {log:q} corpus={wildcards.corpus}"


rule tokenize:
    input:
        PATHS.manifest("{corpus}"),
        PATHS.tokenizer("{backbone}"),
        source_files("neural/tokenizer.py", "jobs/neural/tokenize.py"),
    output:
        PATHS.tokens("{corpus}", "{backbone}"),
    log:
        PATHS.log("tokenize", "{corpus}", "{backbone}"),
    conda:
        "../envs/data.yaml"
    threads: PROJECT.config.hardware.threads
    resources:
        **on_cpus(),
    params:
        job=job("tokenize_corpus"),
    shell:
        "RAYON_NUM_THREADS={threads} {params.job:q} --log {log:q}"
        " corpus={wildcards.corpus} backbone={wildcards.backbone}"


rule rank_sentences:
    input:
        PATHS.manifest("{corpus}"),
        source_files("neural/sentences.py"),
    output:
        PATHS.sentences("{corpus}"),
    log:
        PATHS.log("rank_sentences", "{corpus}"),
    conda:
        "../envs/data.yaml"
    threads: PROJECT.config.hardware.threads
    resources:
        **on_cpus(),
    params:
        job=job("rank_sentences"),
    shell:
        "OPENBLAS_NUM_THREADS=1 {params.job:q} --log {log:q} corpus={wildcards.corpus}"


rule tokenize_sentences:
    input:
        PATHS.manifest("{corpus}"),
        PATHS.sentences("{corpus}"),
        PATHS.tokenizer("{backbone}"),
    output:
        PATHS.sentence_tokens("{corpus}", "{backbone}"),
    log:
        PATHS.log("tokenize_sentences", "{corpus}", "{backbone}"),
    conda:
        "../envs/data.yaml"
    resources:
        **on_cpus(),
    params:
        job=job("tokenize_sentences"),
    shell:
        "{params.job:q} --log {log:q} corpus={wildcards.corpus} backbone={wildcards.backbone}"


rule measure_lengths:
    input:
        lambda w: RERUNS.lengths(w.corpus, w.backbone),
    output:
        PATHS.lengths("{corpus}", "{backbone}"),
    log:
        PATHS.log("lengths", "{corpus}", "{backbone}"),
    localrule: True
    conda:
        "../envs/data.yaml"
    params:
        job=job("measure_lengths"),
    shell:
        "{params.job:q} --log {log:q} corpus={wildcards.corpus} backbone={wildcards.backbone}"
