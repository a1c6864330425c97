# Raw documents -> prepared corpora -> one run per seed -> tables, figures and a report.

from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/jobs.smk"


onstart:
    CAMPAIGN.start()


onsuccess:
    CAMPAIGN.finish()


onerror:
    CAMPAIGN.finish()


rule all:
    """The studies in `select`, and their report."""
    default_target: True
    input:
        CAMPAIGN.goal(CAMPAIGN.report_files()),


rule corpora:
    """Their corpora only."""
    input:
        CAMPAIGN.corpus_files,


if "canaries" not in CAMPAIGN.project.arms:

    rule canaries:
        """Only the short trials that time each method on the hardware."""
        input:
            CAMPAIGN.canary_files,


# Each paper, each study, and each of the papers' tables and figures is a target too.
for target, files in CAMPAIGN.targets().items():

    rule:
        name:
            target
        input:
            CAMPAIGN.goal(files),
