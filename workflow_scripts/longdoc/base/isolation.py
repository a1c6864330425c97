"""Calls a function in another Python, so that a crash there is only an error here."""

import json
import os
import signal
import subprocess
import sys
from pkgutil import resolve_name
from typing import Any

from longdoc.base.host import prepare_for_torch
from longdoc.base.install import workflow_root
from longdoc.errors import LongdocError, described, last_lines

_ANSWER = "\nlongdoc's answer: "
_MOST_MINUTES = 30


def command(python: str, module: str) -> list[str]:
    """Return the command to run `module`, with only longdoc added, since environments lack it."""
    variables = [f"PYTHONPATH={workflow_root() / 'workflow_scripts'}"]
    variables += ["PYTHONNOUSERSITE=1"] if python != sys.executable else []
    return ["env", *variables, python, "-P", "-m", module]


def call(python: str, function: str, *arguments: Any) -> Any:
    """Call `function`, given as `module:name`, in `python`. Arguments and result must suit JSON."""
    try:
        done = subprocess.run(
            command(python, "longdoc.base.isolation"),
            input=json.dumps([function, arguments]),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60 * _MOST_MINUTES,
        )
    except subprocess.TimeoutExpired as error:
        raise LongdocError(f"{python} gave no answer in {_MOST_MINUTES} minutes.") from error
    _, marker, answer = done.stdout.partition(_ANSWER)
    if not marker:
        code = done.returncode
        end = f"was ended ({signal.strsignal(-code)})" if code < 0 else f"ended with status {code}"
        raise LongdocError(f"{python} {end}. {last_lines(done.stderr, 2)}".strip())
    error_message, result = json.loads(answer.partition("\n")[0])
    if error_message:
        raise LongdocError(error_message)
    return result


def _answer() -> None:
    function, arguments = json.load(sys.stdin)
    answer: tuple[str | None, Any]
    try:
        prepare_for_torch()
        answer = None, resolve_name(function)(*arguments)
    except Exception as error:
        answer = described(error), None
    print(_ANSWER + json.dumps(answer), flush=True)
    os._exit(0)  # torch takes a second to unload


if __name__ == "__main__":
    _answer()
