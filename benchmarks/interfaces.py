"""The command and papermill: python benchmarks/interfaces.py book|chapters|commands

`book` times the demo book from an empty cache, and again unchanged. `chapters` runs each chapter at
the sizes in `OVERRIDES`: first through papermill from an empty cache, then through the command,
which reads those runs from the cache and also builds the pages. `commands` times `thesis export`,
`thesis run --sweep` and `thesis train` on a small and a large input, each from an empty cache. It
needs the data set `scans`.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import make_symlink_dataset, measure_seconds, write_report

from thesis_lib.utils.paths import get_book_directory

BIN_DIRECTORY = Path(sys.executable).parent
BOOK_COMMANDS = [  # the arguments of `thesis`, and the state that they start from
    ("--help", ""),
    ("data", ""),
    ("build", "empty store"),
    ("build", "unchanged"),
    ("build --profile reference", "reference records"),
    ("build A --pdf", "stored outputs"),
]
SWEEP_ARGUMENTS = "run baselines.batches -p width 0.01 -p study_epochs 1 --sweep rate"
SWEEP_VALUE_COUNTS = 2, 20
TRAIN_ARGUMENTS = "train digits -p digits images --out digits.safetensors"
TRAIN_FILE_COUNTS = 200, 2000
# chapter -> size -> parameters. Chapters 1 and 5 have no smaller data set.
OVERRIDES: dict[str, dict[str, dict[str, Any]]] = {
    "01_models": {"usual": {}, "large": {"mnist": "mnist"}},
    "02_digits": {
        "small": {"train_images": 200, "test_images": 10, "patterns": [200]},
        "usual": {},
        "large": {"digits": "scans", "train_images": 12_000, "test_images": 1000},
    },
    "03_photographs": {"small": {"photos": "15"}, "usual": {}, "large": {"photos": "800"}},
    "04_pruning": {
        "small": {"train_images": 200, "samples": 6},
        "usual": {},
        "large": {"digits": "scans", "train_images": 12_000, "samples": 640},
    },
    "05_baselines": {"usual": {}, "large": {"mnist": "mnist"}},
    "06_further": {
        "small": {"train_images": 100, "test_images": 10, "cifar_images": 20},
        "usual": {},
        "large": {"train_images": 4000, "test_images": 1000, "cifar_images": 1000},
    },
}


def time_command(directory: str, program: str, *arguments: Any) -> float:
    """Return the seconds that `program` takes in `directory`, which also holds its cache."""
    command = [str(BIN_DIRECTORY / program), *map(str, arguments)]
    environment = os.environ | {"THESIS_CACHE": f"{directory}/cache"}
    process, seconds = measure_seconds(
        lambda: subprocess.run(
            command, capture_output=True, text=True, cwd=directory, env=environment
        )
    )
    if process.returncode:
        sys.exit(process.stderr[-3000:])
    return seconds


def measure_book() -> list[dict[str, Any]]:
    rows = []
    with TemporaryDirectory() as directory:
        for arguments, state in BOOK_COMMANDS:
            seconds = time_command(directory, "thesis", *arguments.split())
            rows.append({"command": f"thesis {arguments}", "state": state, "seconds": seconds})
    return rows


def measure_command(command: str, size: str, arguments: str, file_count: int = 0) -> dict[str, Any]:
    """Time `thesis ARGUMENTS` in a new directory, whose `images` has `file_count` scans."""
    with TemporaryDirectory() as directory:
        if file_count:
            make_symlink_dataset("scans", file_count, Path(directory, "images"))
        seconds = time_command(directory, "thesis", *arguments.split())
    print(command, size, seconds, file=sys.stderr)
    return {"command": f"thesis {command}", "input": size, "seconds": seconds}


def measure_commands() -> list[dict[str, Any]]:
    rows = []
    for count in TRAIN_FILE_COUNTS:
        rows.append(measure_command("train", f"{count:,} images", TRAIN_ARGUMENTS, count))
    for count in SWEEP_VALUE_COUNTS:
        values = " ".join(str(index / 100) for index in range(1, count + 1))
        rows.append(
            measure_command("run --sweep", f"{count} values", f"{SWEEP_ARGUMENTS} {values}")
        )
    rows.append(measure_command("export", "one figure", "export figure-digits-shift"))
    rows.append(measure_command("export", "the whole book", "export"))
    return rows


def measure_chapter(chapter: str, size: str) -> dict[str, Any]:
    overrides = OVERRIDES[chapter][size]
    options = []
    for name, value in overrides.items():
        options += ["-p", name, value]
    with TemporaryDirectory() as directory:
        if "photos" in overrides:  # the directory's name is its number of photographs
            photos = overrides["photos"]
            make_symlink_dataset("flowers", int(photos), Path(directory, photos))
        notebook = get_book_directory() / "notebooks" / f"{chapter}.ipynb"
        row = {
            "chapter": chapter,
            "size": size,
            "papermill": time_command(directory, "papermill", notebook, "out.ipynb", *options),
            "command": time_command(directory, "thesis", "build", chapter, *options),
        }
    print(*row.values(), file=sys.stderr)
    return row


if __name__ == "__main__":
    if sys.argv[1:] == ["book"]:
        write_report("book", measure_book())
    elif sys.argv[1:] == ["commands"]:
        write_report("commands", measure_commands())
    else:
        rows = []
        for chapter, overrides_by_size in OVERRIDES.items():
            rows += [measure_chapter(chapter, size) for size in overrides_by_size]
        write_report("chapters", rows)
