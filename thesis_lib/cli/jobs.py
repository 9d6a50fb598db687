"""What the subcommands share about jobs: their selection, their input check, the time limit."""

import argparse
import math
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from thesis_lib.cli.arguments import parse_overrides, print_parameter_reach, select_chapters

if TYPE_CHECKING:
    from thesis_lib.experiments.data import DatasetLoader
    from thesis_lib.experiments.job_queue import JobQueue
    from thesis_lib.experiments.jobs import Job


def add_targets_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="CHAPTER|EXPERIMENT",
        help="such as 4, pruning or pruning.digits, in the order to run (default: all)",
    )


def add_queue_arguments(parser: argparse.ArgumentParser) -> None:
    add_targets_argument(parser)
    parser.add_argument(
        "--max-minutes",
        type=parse_minutes,
        metavar="M",
        help="stop after M minutes; the same command resumes from the last epoch",
    )
    parser.add_argument(
        "--workers",
        type=parse_count,
        default=1,
        metavar="N",
        help="divide the threads among N processes, each running one record at a time",
    )


def parse_minutes(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text}")
    return float(text)


def parse_count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text}")
    return int(text)


def parse_targets(names: list[str]) -> list[tuple[str, str]]:
    """Return (chapter, experiment's short name) for each name; the latter is "" for a chapter."""
    targets = []
    for name in names:
        chapter, _, experiment = name.removesuffix(".md").removesuffix(".ipynb").partition(".")
        targets.append((select_chapters([chapter])[0], experiment.lower().replace("-", "_")))
    return targets or [(chapter, "") for chapter in select_chapters([])]


def select_jobs(arguments: argparse.Namespace) -> list["Job"]:
    """Return a job for each seed of each selected experiment."""
    from thesis_lib.config.resolution import resolve_config

    targets = parse_targets(arguments.targets)
    overrides = parse_overrides([chapter for chapter, _ in targets], arguments)
    from thesis_lib.experiments.registry import get_experiment, make_chapter_jobs

    jobs_by_name = {}  # an experiment that is selected twice runs once
    for chapter, name in targets:
        config = resolve_config(chapter, overrides[chapter])
        named = get_experiment(chapter, name) if name else None
        if named and named.extends and not config.model:
            raise ValueError(f"{named.name} needs -p model package.module:function.")
        for job in make_chapter_jobs(chapter, config):
            if not named or named.name in (job.experiment.name, job.experiment.extends):
                jobs_by_name[str(job)] = job
    return list(jobs_by_name.values())


def check_inputs(arguments: argparse.Namespace, jobs: list["Job"], loader: "DatasetLoader") -> None:
    """Check the inputs of `jobs`, and print the experiments that each `-p` reaches."""
    from thesis_lib.experiments.registry import check_jobs

    check_jobs(jobs, loader)
    print_parameter_reach(arguments, {job.experiment: job.config for job in jobs})


def check_chapter_inputs(
    arguments: argparse.Namespace, overrides_by_chapter: dict[str, dict[str, Any]]
) -> None:
    """`check_inputs` for the jobs that the chapters' notebooks will run."""
    from thesis_lib.config.resolution import resolve_config
    from thesis_lib.experiments.data import DatasetLoader
    from thesis_lib.experiments.registry import make_chapter_jobs

    jobs = []
    for chapter, overrides in overrides_by_chapter.items():
        jobs += make_chapter_jobs(chapter, resolve_config(chapter, overrides))
    check_inputs(arguments, jobs, DatasetLoader())


@contextmanager
def limit_time(minutes: float | None) -> Iterator[None]:
    """End the block after `minutes`, as Ctrl-C would, but without an error."""
    has_expired = threading.Event()

    def interrupt_main_thread() -> None:
        has_expired.set()
        signal.raise_signal(signal.SIGTERM)  # `main` turns it into KeyboardInterrupt

    timer = threading.Timer(60 * (minutes or 0), interrupt_main_thread)
    try:
        if minutes:
            timer.start()
        yield
    except KeyboardInterrupt:
        if not has_expired.is_set():
            raise
        print(f"\nStopped after {minutes:g} minutes.", file=sys.stderr)
    finally:
        timer.cancel()


def report_progress(queue: "JobQueue") -> None:
    pending_count = len(queue.get_pending_jobs())
    total_count = len(queue.jobs)
    print(f"{total_count - pending_count} of {total_count} records are in {queue.directory}.")
    if pending_count:
        print("Run the same command to resume from the last epoch.")
