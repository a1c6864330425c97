# Builds one conda environment where the workflow will look for it, and notes its Python.

from longdoc.campaign.environments import build_in_isolation
from longdoc.study.project import Project
from longdoc.study.schema import Config

build_in_isolation(Project(Config.model_validate_json(config["project"])))


rule environment:
    output:
        config["answer"],
    conda:
        config["environment"]
    shell:
        "command -v python >{output:q}"
