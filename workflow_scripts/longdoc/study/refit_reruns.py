"""The inputs of the rules that make or export a refit. See `reruns`."""

from pathlib import Path

from longdoc.errors import LongdocError
from longdoc.files import file_digest
from longdoc.study.refits import can_be_refitted, current_refit
from longdoc.study.reruns import Reruns


class RefitReruns(Reruns):
    def refit(self, corpus: str, run: str, seed: str) -> list[Path]:
        settings, record = self.project.runs[corpus, run], self.paths.refit(corpus, run, seed)
        if not can_be_refitted(settings.kind):
            raise LongdocError(f"longdoc cannot refit the plug-in method '{settings.method}'.")
        self._check_backbone(settings)
        exists = self._is_finished(corpus, record)
        if exists and current_refit(self.paths, corpus, run, seed):
            return []
        inputs = [self.paths.metrics(corpus, run, seed), *self.needs.to_start(corpus, settings)]
        if exists:
            inputs.append(self._stamp(f"refit-{corpus}-{run}-{seed}", None, renew=True))
        if settings.kind.neural:
            self._check_planned(record)
            inputs += self._canaries([settings])
        return inputs

    def finished_refits(self) -> list[Path]:
        """A stamp that notices them. As inputs, stale ones would be trained again unasked."""
        records = sorted(self.paths.root.glob("runs/*/*/seed*/refit/refit.json"))
        return [self._stamp("refits", list(map(file_digest, records)))] if records else []
