"""Raw documents -> prepared corpora -> one run per seed -> tables, figures and a report."""

from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/corpora.smk"
include: "rules/backbones.smk"
include: "rules/train.smk"
include: "rules/report.smk"


rule all:
    """The studies in `select`, and their report."""
    default_target: True
    input:
        PATHS.report,
        PATHS.summary,
        shown(PROJECT.selected),


rule corpora:
    """Their corpora only."""
    input:
        corpus_facts,


# Each study is a target too.
for study in PROJECT.arms:

    rule:
        name:
            study
        input:
            shown([study]),
