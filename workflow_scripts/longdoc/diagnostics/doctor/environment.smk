# Builds one conda environment where the workflow will look for it, and notes its Python.

from longdoc.campaign.environments import prefer_conda_forge

prefer_conda_forge()


rule environment:
    output:
        config["answer"],
    conda:
        config["environment"]
    shell:
        "command -v python >{output:q}"
