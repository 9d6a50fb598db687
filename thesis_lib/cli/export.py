"""`thesis export`."""

import argparse
import difflib
from pathlib import Path
from typing import Any

from thesis_lib.cli.arguments import (
    add_command,
    add_config_arguments,
    parse_overrides,
    select_chapters,
)
from thesis_lib.cli.jobs import check_chapter_inputs
from thesis_lib.utils.text import format_count

SCOREBOARD = "scoreboard"


def add_parser(commands: Any) -> None:
    description = "write figures as SVG, PDF and PNG, and tables as CSV and LaTeX"
    parser = add_command(commands, "export", run_command, description)
    parser.epilog = "With neither --profile nor -p, it exports the reference records."
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="CHAPTER|LABEL",
        help="a chapter such as 2 or digits, a label such as figure-digits-shift, "
        f"or {SCOREBOARD} (default: all)",
    )
    add_config_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default="_build/export",
        metavar="DIR",
        help="files go to DIR, named by label (default: _build/export)",
    )
    parser.add_argument("--list", action="store_true", help="print the labels, and write nothing")


def run_command(arguments: argparse.Namespace) -> None:
    from thesis_lib.publishing.export.labels import list_files_by_label

    files_by_chapter = {chapter: list_files_by_label(chapter) for chapter in select_chapters([])}
    selection = _select_targets(arguments.targets, files_by_chapter)
    files_by_label: dict[str, list[str]] = {}
    for chapter, labels in selection.items():
        files = files_by_chapter[chapter]
        files_by_label |= {label: files[label] for label in labels or files}
    if not arguments.targets or SCOREBOARD in arguments.targets:
        files_by_label[SCOREBOARD] = [f"{SCOREBOARD}.csv"]
    if arguments.list:
        for label in files_by_label:
            print(label)
        return

    if not arguments.profile and not arguments.p:
        arguments.profile = "reference"
    if not selection and (arguments.p or arguments.profile.lower() != "reference"):
        raise ValueError(f"The {SCOREBOARD} judges the reference records. Omit --profile and -p.")
    overrides = parse_overrides(list(selection), arguments) if selection else {}
    from thesis_lib.publishing.export.directory import stage_files

    output_directory = arguments.out.expanduser().resolve()
    file_names = [name for names in files_by_label.values() for name in names]
    with stage_files(output_directory, file_names) as directory:
        from thesis_lib.publishing.export.chapters import export_chapters
        from thesis_lib.publishing.export.scoreboard import export_scoreboard

        check_chapter_inputs(arguments, overrides)
        export_chapters(overrides, selection, directory)
        if SCOREBOARD in files_by_label:
            export_scoreboard(directory, SCOREBOARD)
        file_count = len(list(directory.iterdir()))
    print(f"Wrote {format_count(file_count, 'file')} to {output_directory}")


def _select_targets(
    targets: list[str], labels_by_chapter: dict[str, dict[str, list[str]]]
) -> dict[str, list[str] | None]:
    """Return the selected labels of each chapter to execute, or None for a whole chapter."""
    if not targets:
        return dict.fromkeys(labels_by_chapter)
    chapter_by_label: dict[str, str] = {}
    for chapter, labels in labels_by_chapter.items():
        chapter_by_label |= dict.fromkeys(labels, chapter)
    selected_labels: dict[str, list[str]] = {}
    whole_chapters = []
    for target in targets:
        if target in chapter_by_label:
            selected_labels.setdefault(chapter_by_label[target], []).append(target)
        elif target != SCOREBOARD:
            try:
                whole_chapters += select_chapters([target])
            except ValueError:
                choices = [*labels_by_chapter, *chapter_by_label, SCOREBOARD]
                (closest,) = difflib.get_close_matches(target.lower(), choices, n=1, cutoff=0)
                raise ValueError(
                    f"There is no chapter or label {target!r}. Did you mean {closest!r}? "
                    "`thesis export --list` prints the labels."
                ) from None
    return dict(sorted((selected_labels | dict.fromkeys(whole_chapters)).items()))
