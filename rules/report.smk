"""`runs/` -> `summary.csv`, `tables/`, `figures/` and `report.html`."""


rule summary:
    input:
        all_results,
    output:
        PATHS.summary,
    log:
        PATHS.log("summary"),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("make_summary"),
    shell:
        "{params.job:q} --log {log:q}"


rule table:
    input:
        exhibit_inputs,
    output:
        PATHS.table("{name}"),
    log:
        PATHS.log("tables", "{name}"),
    wildcard_constraints:
        name=one_of(PROJECT.arms),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("make_table"),
    shell:
        "{params.job:q} --log {log:q} name={wildcards.name}"


rule figure:
    input:
        exhibit_inputs,
    output:
        PATHS.figure("{name}"),
    log:
        PATHS.log("figures", "{name}"),
    wildcard_constraints:
        name=one_of([*PROJECT.arms, "lengths"]),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("make_figure"),
    shell:
        "{params.job:q} --log {log:q} name={wildcards.name}"


rule page:
    input:
        all_results,
        [PATHS.figure(name) for name in [*PROJECT.selected, "lengths"]],
    output:
        PATHS.report,
    log:
        PATHS.log("report"),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("make_report"),
    shell:
        "{params.job:q} --log {log:q}"
