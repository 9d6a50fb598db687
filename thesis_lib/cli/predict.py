"""`thesis predict`."""

import argparse
import csv
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thesis_lib.config.classifier_registry import PRETRAINED_NAMES, locate_classifier
from thesis_lib.utils.text import escape_formula, format_count, is_formula

if TYPE_CHECKING:
    from thesis_lib.inference import Prediction


def add_parser(commands: Any) -> None:
    description = "classify images, and print CSV with the columns path,label,probability"
    parser = commands.add_parser("predict", help=description, description=description)
    parser.set_defaults(run=run_command)
    parser.add_argument(
        "classifier",
        metavar="|".join([*PRETRAINED_NAMES, "FILE"]),
        help="a pretrained network, or a file that `thesis train` wrote",
    )
    parser.add_argument(
        "images", nargs="+", metavar="IMAGE", help="an image file, or a directory to search"
    )


def run_command(arguments: argparse.Namespace) -> None:
    if "" in arguments.images:  # as from an unset shell variable; Path("") is the working directory
        raise ValueError("An IMAGE argument is empty. For the working directory, write a dot.")
    classifier_path = locate_classifier(arguments.classifier)
    from thesis_lib.inference import load_classifier

    predictions = load_classifier(classifier_path).predict_files(arguments.images)
    try:
        error_count = _write_rows(predictions)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; Python would report it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    if error_count:
        sys.exit(f"thesis: skipped {format_count(error_count, 'path')}; the other rows are valid.")


def _write_rows(predictions: Iterable["Prediction"]) -> int:
    """Print the rows on standard output and the errors on standard error. Count the errors."""
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", "label", "probability"])
    error_count = 0
    for path, label, probability, error in predictions:
        if error:
            print(f"thesis: {error}", file=sys.stderr)
            error_count += 1
        else:
            writer.writerow([_format_path(path), escape_formula(label), f"{probability:.4f}"])
    return error_count


def _format_path(path: Path) -> str:
    """Prefix a path that a spreadsheet would evaluate, so that it is text and still opens."""
    return f".{os.sep}{path}" if is_formula(str(path)) else str(path)
