"""`thesis build`."""

import argparse
from pathlib import Path
from typing import Any

from thesis_lib.cli.arguments import (
    add_chapters_argument,
    add_command,
    add_config_arguments,
    parse_overrides,
    select_chapters,
)
from thesis_lib.cli.jobs import check_chapter_inputs


def add_parser(commands: Any) -> None:
    parser = add_command(commands, "build", run_command, "run chapters and build the book")
    add_chapters_argument(parser)
    add_config_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default="_build",
        metavar="DIR",
        help="the book goes to DIR/html (default: _build)",
    )
    parser.add_argument(
        "--pdf", action="store_true", help="also typeset DIR/book.pdf, which needs LaTeX"
    )


def run_command(arguments: argparse.Namespace) -> None:
    overrides = parse_overrides(select_chapters(arguments.chapters), arguments)
    if arguments.pdf:
        from thesis_lib.publishing.pdf import require_latex

        require_latex()
    from thesis_lib.publishing.build import build_book

    check_chapter_inputs(arguments, overrides)
    output_directory = arguments.out.expanduser().resolve()
    print(f"Open {build_book(overrides, output_directory, arguments.pdf)}")
    if arguments.pdf:
        print(f"  or {output_directory / 'book.pdf'}")
