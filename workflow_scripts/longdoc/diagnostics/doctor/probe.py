"""The short job that `doctor` sends to a node. Its arguments are FOLDER [PYTHON_THAT_TRAINS]."""

import fcntl
import json
import os
import platform
import sys
from pathlib import Path

from longdoc.base.files import write_text
from longdoc.diagnostics.doctor.environments import survey

LOCK, INPUTS, REPORT = "lock", "inputs.json", "report.json"


def _lock_state(path: Path) -> str:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "held"
        except OSError as error:
            return f"The node cannot lock it ({error.strerror})"
    return "The node took a lock that this machine holds"


def probe(folder: Path, python: str | None = None) -> None:
    report = {"node": platform.node(), "lock": _lock_state(folder / LOCK), "gpus": survey(python)}
    inputs = json.loads((folder / INPUTS).read_bytes())
    report["unseen"] = [path for path in inputs if not os.access(path, os.R_OK)]
    write_text(folder / REPORT, json.dumps(report))


if __name__ == "__main__":
    probe(Path(sys.argv[1]), *sys.argv[2:])
