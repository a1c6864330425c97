"""How Snakemake was invoked, read from attributes of its `workflow` that it does not document."""

import os
import sys
from pathlib import Path
from typing import Any


class Invocation:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.config_files = list(map(Path, workflow.config_settings.configfiles))
        self.config_flags = dict(workflow.config_settings.config)
        self.is_controller: bool = workflow.is_main_process
        # A job on a node has a Snakemake of its own, which builds the job's command line.
        self.is_on_node: bool = workflow.remote_exec
        methods = workflow.deployment_settings.deployment_method
        self.uses_conda = "conda" in {method.name.lower() for method in methods}

    # The rest is known only after the Snakefile has been read.

    @property
    def has_cluster_jobs(self) -> bool:
        return self._workflow.non_local_exec

    @property
    def local_cores(self) -> int | None:
        """The cores that jobs share on this machine. None where jobs run on a cluster."""
        return self._workflow.cores if self._workflow.local_exec and not self.is_on_node else None

    @property
    def can_start_again(self) -> bool:
        """Whether this is a command line that would go on if it were repeated."""
        workflow, program = self._workflow, Path(sys.argv[0])
        wanted = workflow.dag_settings
        is_forced = wanted.forceall or wanted.forcerun or wanted.forcetargets
        is_command = "snakemake" in (program.name, program.parent.name)
        return is_command and not (is_forced or workflow.dryrun or workflow.overwrite_workdir)

    def start_again(self) -> None:
        """Replace this process with a new Snakemake, since one cannot drop jobs from its graph."""
        if self.can_start_again:
            sys.stdout.flush()
            os.execv(sys.executable, [sys.executable, "-m", "snakemake", *sys.argv[1:]])

    def submits_to_slurm(self) -> bool:
        if self._workflow.dryrun:  # it hides the executor, but keeps the threads that one asked for
            return self._workflow.execution_settings.use_threads
        return getattr(self._workflow.executor_plugin, "name", None) == "slurm"
