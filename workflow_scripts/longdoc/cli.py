"""The `longdoc` command. Each subcommand imports its own work, so that `--help` is instant."""

import argparse
import io
import os
import sys

from longdoc import __version__
from longdoc.base.files import explained
from longdoc.base.install import require_posix
from longdoc.commands import (
    bench,
    compare,
    doctor,
    evaluate,
    gpu_check,
    inspect,
    plan,
    predict,
    run,
)
from longdoc.errors import LongdocError

_COMMANDS = {
    "inspect": inspect,
    "compare": compare,
    "evaluate": evaluate,
    "predict": predict,
    "doctor": doctor,
    "run": run,
    "plan": plan,
    "bench": bench,
    "gpu-check": gpu_check,
}
_ON_WINDOWS = ("inspect", "evaluate", "predict")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="longdoc", description="Compare methods of long-document classification."
    )
    parser.add_argument("--version", action="version", version=f"longdoc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    return parser


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"] and arguments[1:] not in (["-h"], ["--help"]):
        options = argparse.Namespace(command="run", arguments=arguments[1:])
    else:
        options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if options.command not in _ON_WINDOWS:
            require_posix(f"`longdoc {options.command}`")
        _COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except LongdocError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {explained(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
