"""`thesis run`."""

import argparse
from pathlib import Path
from typing import Any

from thesis_lib.cli import sweep
from thesis_lib.cli.arguments import add_command, add_config_arguments
from thesis_lib.cli.jobs import (
    add_queue_arguments,
    check_inputs,
    limit_time,
    report_progress,
    select_jobs,
)


def add_parser(commands: Any) -> None:
    description = "run experiments without the notebooks, and write their records and tables"
    parser = add_command(commands, "run", run_command, description)
    add_queue_arguments(parser)
    add_config_arguments(parser)
    parser.add_argument(
        "--sweep",
        nargs="+",
        metavar=("NAME", "VALUE"),
        help="run one experiment at each value of a parameter, and write one table and one plot",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default="_build/results",
        metavar="DIR",
        help="results go to DIR/CHAPTER (default: _build/results)",
    )


def run_command(arguments: argparse.Namespace) -> None:
    jobs = sweep.select_sweep_jobs(arguments) if arguments.sweep else select_jobs(arguments)
    if not jobs:
        raise ValueError("There is no experiment to run. `thesis status` lists them.")
    from thesis_lib.experiments.job_queue import JobQueue
    from thesis_lib.experiments.summaries import require_results_directory, write_summary

    output_directory = arguments.out.expanduser().resolve()
    for job in jobs:
        require_results_directory(output_directory / job.chapter)
    on_complete = sweep.ignore_summary if arguments.sweep else write_summary
    queue = JobQueue(jobs, output_directory, on_complete, compare_keys=True)
    check_inputs(arguments, jobs, queue.loader)
    with limit_time(arguments.max_minutes):
        queue.run_pending_jobs(arguments.workers)
    report_progress(queue)
    if arguments.sweep and not queue.get_pending_jobs():
        sweep.write_sweep(sweep.get_swept_name(arguments), jobs, output_directory)
