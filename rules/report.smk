# `runs/` -> `summary.csv`, `tables/`, `figures/` and `report.html`.

from longdoc.study.targets import EFFECTS

PAPER_OUTPUTS = PROJECT.fed_by(PROJECT.arms)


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
        table_or_figure_inputs,
    output:
        in_report(PATHS.table("{name}"), "Tables"),
    log:
        PATHS.log("tables", "{name}"),
    wildcard_constraints:
        name=one_of(
            [*PROJECT.arms, "by_label", *(name for name in PAPER_OUTPUTS if not is_figure(name))]
        ),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("make_table"),
        caption=caption_of,
    shell:
        "{params.job:q} --log {log:q} name={wildcards.name}"


rule figure:
    input:
        table_or_figure_inputs,
    output:
        in_report(PATHS.figure("{name}"), "Figures"),
    log:
        PATHS.log("figures", "{name}"),
    wildcard_constraints:
        name=one_of(
            [
                *PROJECT.arms,
                "lengths",
                "cost",
                "by_length",
                EFFECTS,
                *filter(is_figure, PAPER_OUTPUTS),
            ]
        ),
    localrule: True
    conda:
        "../envs/report.yaml"
    params:
        job=job("make_figure"),
        caption=caption_of,
    shell:
        "{params.job:q} --log {log:q} name={wildcards.name}"


rule page:
    input:
        all_results,
        tables_and_figures(PROJECT.selected),
        PATHS.figure("lengths"),
        PATHS.figure("cost"),
        PATHS.figure(EFFECTS),
        recommendation_files(),
        source_files("report/templates/*"),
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
