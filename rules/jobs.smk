# A rule for each kind of job. workflow_scripts/longdoc/jobs/table.py says what each reads and
# makes, and docs/architecture.md draws the graph.

for kind in KINDS:
    job = Directives(CAMPAIGN, kind)

    # Preparing a corpus may move its runs aside, so Snakemake must look again afterwards.
    if issubclass(kind, Prepare):

        checkpoint:
            name:
                kind.rule
            input:
                job.inputs,
            output:
                job.outputs(directory, report),
            log:
                job.pattern.log,
            wildcard_constraints:
                **job.constraints,
            conda:
                job.environment
            resources:
                **job.resources(),
            params:
                command=job.command,
            shell:
                "{params.command:q}"

    else:

        rule:
            name:
                kind.rule
            input:
                job.inputs,
            output:
                job.outputs(directory, report),
            log:
                job.pattern.log,
            wildcard_constraints:
                **job.constraints,
            priority: job.priority
            localrule: kind.on_login_node
            conda:
                job.environment
            threads: job.threads
            resources:
                **job.resources(),
            params:
                command=job.command,
                caption=job.caption,
            shell:
                "{params.command:q}"
