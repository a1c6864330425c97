# The Hub, or a folder -> `backbones/`. These run locally, so that training needs no network.


rule fetch_tokenizer:
    output:
        PATHS.tokenizer("{backbone}"),
    log:
        PATHS.log("fetch_tokenizer", "{backbone}"),
    localrule: True
    conda:
        "../envs/data.yaml"
    params:
        job=job("fetch_tokenizer"),
    shell:
        "{params.job:q} --log {log:q} backbone={wildcards.backbone}"


rule fetch_weights:
    # The tokenizer goes first, so that a wrong name gives one error.
    input:
        ancient(PATHS.tokenizer("{backbone}")),
    output:
        directory(PATHS.backbone("{backbone}")),
    log:
        PATHS.log("fetch_weights", "{backbone}"),
    localrule: True
    conda:
        "../envs/data.yaml"
    params:
        job=job("fetch_weights"),
    shell:
        "{params.job:q} --log {log:q} backbone={wildcards.backbone}"
