"""Finding experiments by chapter or by name, and checking their jobs' inputs."""

import importlib
import importlib.util
from collections.abc import Iterable
from typing import Any

from thesis_lib.config.chapters import CONFIG_MODELS
from thesis_lib.config.dataset_registry import DATASETS
from thesis_lib.config.resolution import require_data
from thesis_lib.experiments.data import DatasetLoader
from thesis_lib.experiments.definition import Experiment
from thesis_lib.experiments.jobs import Job, make_jobs, select_config_device
from thesis_lib.utils.text import suggest_name


def get_experiments(chapter: str) -> tuple[Experiment, ...]:
    """Return the `EXPERIMENTS` of a chapter's package: `experiments.digits` for "02_digits"."""
    package = f"thesis_lib.experiments.{chapter.partition('_')[2]}"
    if chapter not in CONFIG_MODELS or not importlib.util.find_spec(package):
        return ()
    return importlib.import_module(package).EXPERIMENTS


def get_experiment(chapter: str, short_name: str) -> Experiment:
    experiments = {experiment.short_name: experiment for experiment in get_experiments(chapter)}
    if short_name not in experiments:
        suggestion = suggest_name(short_name, experiments) if experiments else ""
        raise ValueError(f"{chapter} has no experiment {short_name!r}. {suggestion}")
    return experiments[short_name]


def make_chapter_jobs(chapter: str, config: Any) -> list[Job]:
    """Return a job for each seed of each experiment of `chapter` that runs under `config`."""
    jobs = []
    for experiment in get_experiments(chapter):
        if experiment.should_run(config):
            jobs += make_jobs(chapter, experiment, config)
    return jobs


def check_jobs(jobs: Iterable[Job], loader: DatasetLoader) -> None:
    """Fail, before any job trains, on an absent device, or bad or missing data or `model`."""
    for job in jobs:
        if job.seed != job.config.seed:  # the other seeds have the inputs of the first
            continue
        select_config_device(job.config)
        require_data(job.config, job.experiment.fields)
        for field, value in job.data_fields.items():
            if value not in DATASETS:
                loader.load(field, value)
        if job.experiment.extends:
            job.build_model(loader)
