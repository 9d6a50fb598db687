"""The `thesis` command: one module for each subcommand.

Each module imports the heavy libraries inside its handler, after the arguments are validated.
"""

import argparse
import errno
import os
import signal
import sys

from thesis_lib.cli import (
    build,
    cache,
    data,
    export,
    parameters,
    predict,
    prune,
    reference,
    run,
    status,
    store,
    train,
)

COMMAND_MODULES = (
    build,
    run,
    export,
    predict,
    prune,
    train,
    parameters,
    data,
    cache,
    status,
    reference,
    store,
)
ADVICE_BY_ERRNO = {
    (errno.ENOSPC, errno.EDQUOT): "The disk is full. Free some space, or",
    (errno.EACCES, errno.EROFS): "Change that directory's permissions, or",
}


def main(argv: list[str] | None = None) -> None:
    arguments = _make_parser().parse_args(argv)
    if getattr(arguments, "data", None):
        os.environ["THESIS_DATA"] = str(arguments.data.expanduser().resolve())
    # Huge pages for tensors. Without them a virtual machine can spend half its time in page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # SIGTERM raises KeyboardInterrupt, so that it cleans up as Ctrl-C does.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, FloatingPointError, ImportError) as error:
        sys.exit(f"thesis: {error}{_get_advice(error)}")
    except KeyboardInterrupt:
        print("\nStopped. Run the same command to resume from the last epoch.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("thesis", description="Run the book's chapters and build it.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMAND_MODULES:
        module.add_parser(commands)
    return parser


def _get_advice(error: Exception) -> str:
    """Match the system's message, not errno, as it may come from a notebook, Sphinx or LaTeX."""
    message = str(error)
    for codes, advice in ADVICE_BY_ERRNO.items():
        if any(os.strerror(code) in message for code in codes) and "THESIS_" not in message:
            return (
                f"\n{advice} choose another directory with --out, THESIS_CACHE or THESIS_DATA. "
                "Then run the same command: finished training is stored."
            )
    return ""
