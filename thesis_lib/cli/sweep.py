"""`thesis run EXPERIMENT --sweep NAME VALUE ...`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thesis_lib.cli.arguments import split_parameter
from thesis_lib.cli.jobs import parse_targets, select_jobs

if TYPE_CHECKING:
    from thesis_lib.experiments.jobs import Job


def get_swept_name(arguments: argparse.Namespace) -> str:
    return split_parameter(arguments.sweep[0])[1]


def select_sweep_jobs(arguments: argparse.Namespace) -> list["Job"]:
    """Return the experiment's jobs for each value of the swept parameter."""
    parameter, *values = arguments.sweep
    if len(values) < 2:
        raise ValueError("--sweep needs a name and two or more values: --sweep rate 0.01 0.1.")
    targets = parse_targets(arguments.targets)
    if len(targets) != 1 or not targets[0][1]:
        raise ValueError("--sweep needs one experiment, such as models.lenet. See `thesis status`.")
    from thesis_lib.experiments.registry import get_experiment

    experiment = get_experiment(*targets[0])
    name = get_swept_name(arguments)
    if name not in experiment.fields:
        names = ", ".join(experiment.fields) or "no parameter"
        raise ValueError(f"{experiment.name} cannot sweep {name!r}. It reads: {names}.")
    if name in [split_parameter(text)[1] for text, _ in arguments.p]:
        raise ValueError(f"Both -p and --sweep set {name}. Give all of its values to --sweep.")
    jobs_by_value = {}
    for value in values:
        overrides = vars(arguments) | {"p": [*arguments.p, (parameter, value)]}
        jobs = select_jobs(argparse.Namespace(**overrides))
        jobs = [job for job in jobs if job.experiment == experiment]  # not its extension to `model`
        jobs_by_value[str(jobs[0].parameters[name])] = jobs  # 0.1 and 1e-1 are one value
    return [job for jobs in jobs_by_value.values() for job in jobs]


def ignore_summary(*_arguments: Any) -> None:
    """The records of a sweep differ in their parameters, so no summary may average them."""


def write_sweep(name: str, jobs: list["Job"], directory: Path) -> None:
    """Write the table and the plot of finished `jobs`, and print the table and their paths."""
    from thesis_lib import results
    from thesis_lib.reporting.sweep import make_sweep_table, plot_sweep
    from thesis_lib.utils.files import write_atomically

    experiment = jobs[0].experiment
    runs = [(job.parameters[name], results.read_record(job.get_path(directory))) for job in jobs]
    if not runs[0][1].tables:
        raise ValueError(f"{experiment.name} records images only, so a sweep has no table.")
    table = make_sweep_table(name, runs)
    path = directory / jobs[0].chapter / "sweeps" / f"{experiment.short_name}-{name}.csv"
    results.write_table(table, path.parent, path.stem)
    print(table.to_string(index=False, max_rows=60))
    with write_atomically(path.with_suffix(".png")) as temporary_path:
        plot_sweep(table, experiment.name).savefig(temporary_path, format="png", dpi=200)
    print(f"Wrote {path} and {path.with_suffix('.png').name}.")
