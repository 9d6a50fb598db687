"""`thesis reference`."""

import argparse
from typing import Any

from thesis_lib.cli.arguments import add_command, add_config_arguments, parse_overrides
from thesis_lib.cli.jobs import (
    add_queue_arguments,
    check_inputs,
    limit_time,
    parse_targets,
    report_progress,
    select_jobs,
)
from thesis_lib.utils.paths import get_book_directory


def add_parser(commands: Any) -> None:
    description = "compute the book's missing and outdated reference records"
    parser = add_command(commands, "reference", run_command, description)
    add_queue_arguments(parser)
    add_config_arguments(parser, require_profile=True)


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.profile.strip().lower() == "reference":
        raise ValueError("The reference profile only reads records. Give --profile cpu or gpu.")
    jobs = select_jobs(arguments)
    from thesis_lib.experiments.job_queue import JobQueue
    from thesis_lib.experiments.registry import get_experiments
    from thesis_lib.experiments.summaries import update_reference
    from thesis_lib.results import get_reference_directory

    queue = JobQueue(jobs, get_reference_directory(), update_reference)
    check_inputs(arguments, jobs, queue.loader)
    with limit_time(arguments.max_minutes):
        queue.run_pending_jobs(arguments.workers)
        chapters = [chapter for chapter, _ in parse_targets(arguments.targets)]
        for chapter, overrides in parse_overrides(chapters, arguments).items():
            if not get_experiments(chapter) and _compares_tables(chapter):
                from thesis_lib.publishing.build import record_notebook_tables

                record_notebook_tables(chapter, overrides)
    report_progress(queue)
    print("If tables have changed, run `thesis store` to bring the stored outputs up to date.")


def _compares_tables(chapter: str) -> bool:
    source_path = get_book_directory() / "notebooks" / f"{chapter}.md"
    return ".compare(" in source_path.read_text("utf-8")
