"""The arguments that several subcommands share."""

import argparse
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from thesis_lib.utils.paths import get_book_directory
from thesis_lib.utils.text import suggest_name


def add_command(
    commands: Any, name: str, handler: Callable[[argparse.Namespace], None], description: str
) -> argparse.ArgumentParser:
    """Add a subcommand that takes `--data`."""
    parser = commands.add_parser(name, help=description, description=description)
    parser.set_defaults(run=handler)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the directory of data sets")
    return parser


def add_chapters_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "chapters",
        nargs="*",
        metavar="CHAPTER",
        help="a number or name, such as 2 or digits (default: all)",
    )


def add_config_arguments(parser: argparse.ArgumentParser, require_profile: bool = False) -> None:
    parser.add_argument(
        "--profile",
        required=require_profile,
        help="demo (the default: small, no downloads), cpu, gpu, or reference (trains nothing)",
    )
    parser.add_argument(
        "-p",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter in each chapter that has it, or as CHAPTER.NAME in one; "
        "`thesis parameters` lists them",
    )


def select_chapters(names: list[str]) -> list[str]:
    """Return the notebooks' stems for names such as `2`, `digits` or `02_digits`; all for none."""
    chapters = sorted(path.stem for path in (get_book_directory() / "notebooks").glob("*.md"))
    if not chapters:  # a plain copy of thesis_lib and results has experiments but no notebooks
        from thesis_lib.config.chapters import CONFIG_MODELS

        chapters = list(CONFIG_MODELS)
    chapter_by_name: dict[str, str] = {}
    for chapter in chapters:
        number, title = chapter.lower().split("_", 1)
        for name in (chapter.lower(), number, number.lstrip("0"), title):
            chapter_by_name[name] = chapter
    selected = set()
    for name in names:
        stem = Path(name).name.lower().removesuffix(".md").removesuffix(".ipynb")
        if stem not in chapter_by_name:
            raise ValueError(f"There is no chapter {name!r}. {suggest_name(name, chapters)}")
        selected.add(chapter_by_name[stem])
    return sorted(selected) or chapters


def parse_overrides(
    chapters: list[str], arguments: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    """Return each chapter's overrides, all validated. `CHAPTER.NAME` overrides a bare `NAME`."""
    from thesis_lib.config.resolution import distribute_overrides

    shared = {}
    specific: dict[str, dict[str, Any]] = {chapter: {} for chapter in chapters}
    for text, value in arguments.p:
        prefix, name = split_parameter(text)
        if not prefix:
            shared[name] = value
            continue
        (chapter,) = select_chapters([prefix])
        if chapter not in specific:
            raise ValueError(f"-p {text} is for {chapter}, which is not selected. Name it too.")
        specific[chapter][name] = value
    if arguments.profile:
        shared["profile"] = arguments.profile
    return distribute_overrides(shared, specific)


def print_parameter_reach(arguments: argparse.Namespace, configs: Mapping[Any, Any]) -> None:
    """Say which of the experiments, the keys of `configs`, each parameter of `-p` reaches."""
    for name in dict.fromkeys(split_parameter(text)[1] for text, _ in arguments.p):
        if name in ("profile", "device", "scheduler"):
            continue
        names_by_value: dict[str, list[str]] = {}
        for experiment, config in configs.items():
            if name in config.model_fields_set and experiment.reads_field(name):
                names_by_value.setdefault(str(getattr(config, name)), []).append(experiment.name)
        for value, names in names_by_value.items():
            print(f"{name} = {value} reaches {', '.join(names)}", file=sys.stderr)
        chapters = {each.partition(".")[0] for names in names_by_value.values() for each in names}
        if len(chapters) > 1:
            print(f"  For one chapter only, write -p {min(chapters)}.{name}.", file=sys.stderr)
        if configs and not chapters:
            print(f"{name} reaches none of the selected experiments", file=sys.stderr)


def split_parameter(text: str) -> tuple[str, str]:
    """Return the chapter, or an empty string, and the name in `CHAPTER.NAME` or `NAME`."""
    prefix, _, name = text.rpartition(".")
    return prefix, name.replace("-", "_")
