"""Dispatch parsed arguments to a command, and turn its errors into an exit status."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from mfif_core.cli.arguments import build_parser
from mfif_stack.errors import REPORTED_ERRORS, report_error

#: The exit status after Ctrl-C: 128 + SIGINT, by shell convention.
_INTERRUPTED_STATUS = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command in the caller's process, without the process setup of `mfif_core.__main__`.

    Args:
        argv: The arguments after the program's name; by default those of `sys.argv`.

    Returns:
        The exit status, as from `dispatch_command`.

    Raises:
        SystemExit: The arguments are invalid, or ask for `--help` or `--version`.
    """
    args = build_parser().parse_args(argv)
    return dispatch_command(args)


def dispatch_command(args: Namespace) -> int:
    """Import the module of `args.command` and run it. An expected error is printed as one line.

    Args:
        args: The arguments, as parsed by `build_parser`.

    Returns:
        The exit status: 0 on success, 1 on failure and 130 after Ctrl-C.
    """
    try:
        command_module = import_module(f"mfif_core.cli.{args.command}")
        from mfif_stack.threads import limit_threads  # it imports OpenCV, which --help need not

        with limit_threads(args.threads):
            return int(command_module.run_command(args))
    except REPORTED_ERRORS as error:
        return report_error(error)
    except KeyboardInterrupt:
        print("mfif: interrupted", file=sys.stderr)
        return _INTERRUPTED_STATUS
