"""What a notebook calls: validated parameters, experiments, and the three sources of a result."""

import ast
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from thesis_lib import datasets, results
from thesis_lib.config.dataset_registry import DATASETS
from thesis_lib.config.resolution import get_parameter_names, resolve_config
from thesis_lib.experiments.data import DatasetLoader, compute_data_digest
from thesis_lib.experiments.definition import Experiment, ExperimentResult
from thesis_lib.experiments.jobs import (
    compute_on_cluster,
    compute_record,
    make_jobs,
    select_config_device,
)
from thesis_lib.experiments.registry import check_jobs, make_chapter_jobs
from thesis_lib.experiments.summaries import read_reference_result, write_summary
from thesis_lib.reporting.comparisons import make_provenance_table
from thesis_lib.reporting.style import use_style
from thesis_lib.tables import quote
from thesis_lib.utils.output_keys import CONFIG_LOG_VARIABLE, DEFAULT_RUN_KEY


class Chapter:
    """The state of one run of a notebook. Create it with `Chapter("01_models", globals())`.

    Args:
        name: The notebook's stem.
        namespace: The notebook's globals, which hold its parameters.

    Attributes:
        config: The validated parameters, with the profile's value in place of each None.
        device: The device that `config.device` selects.
        on: The keyword arguments `seed` and `device`, for `runs.trained`.

    Raises:
        ValueError: A parameter is unknown or invalid, or the device is absent.
        FileNotFoundError: A data set that the parameters name is missing.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        names = [*get_parameter_names(name), *_list_injected_names(namespace.get("In", []))]
        self.name = name
        self.config = resolve_config(name, {key: namespace.get(key) for key in names})
        self.device = select_config_device(self.config)
        self.on = {"seed": self.config.seed, "device": self.device}
        self._loader = DatasetLoader()
        check_jobs(make_chapter_jobs(name, self.config), self._loader)
        if log_path := os.getenv(CONFIG_LOG_VARIABLE):  # for the cache of executed chapters
            with Path(log_path).open("a") as log:
                print(json.dumps(self.config.model_dump(mode="json")), file=log)

        ignored = {"device", "scheduler"}
        default_values = resolve_config(name, {}).model_dump(exclude=ignored)
        self._is_default = self.config.model_dump(exclude=ignored) == default_values
        self._start_time = time.monotonic()
        self._data_digests: dict[str, str] = {}
        self._stored_provenance: list[dict[str, Any]] = []
        # `thesis build` and `thesis reference` ask for this run's tables with these variables.
        output_root = os.getenv("THESIS_RESULTS")
        self._output_directory = Path(output_root, name) if output_root else None
        self._reference_directory = results.get_reference_directory(name)
        if self._output_directory and os.getenv("THESIS_RECORDING"):
            self._reference_directory = self._output_directory
        if "In" in namespace:  # in a notebook
            quote(**{DEFAULT_RUN_KEY: self._is_default})
        use_style()
        torch.manual_seed(self.config.seed)

    def run(self, experiment: Experiment) -> ExperimentResult:
        """Return an experiment's records and tables, for each seed that the parameters ask for.

        Records come from the cache where they can. Under the `reference` profile they are read
        from the book's reference results, unless a parameter that the experiment reads was set.
        """
        if not experiment.should_run(self.config):
            return self._read_reference(experiment)
        jobs = make_jobs(self.name, experiment, self.config)
        if self.config.scheduler:
            list(compute_on_cluster(self.config.scheduler, jobs, self._loader))
        records = [compute_record(job, self._loader) for job in jobs]
        self._data_digests |= records[0].provenance["data"]
        if self._output_directory:
            for job, record in zip(jobs, records, strict=True):
                results.write_record(record, job.get_path(self._output_directory.parent))
            write_summary(experiment, records, self._output_directory)
        result = ExperimentResult(records, experiment.summarize(records))
        with suppress(FileNotFoundError):  # a new experiment has no reference records yet
            result = replace(result, stored_result=self._read_reference(experiment))
        return result

    def _read_reference(self, experiment: Experiment) -> ExperimentResult:
        result = read_reference_result(self.name, experiment)
        self._stored_provenance += [record.provenance for record in result.records]
        return result

    def load(
        self,
        name_or_directory: str,
        load_directory: Callable[[str], datasets.Dataset] = datasets.load_digits,
    ) -> datasets.Dataset:
        """Load a named data set or a directory of class directories, and note it for provenance."""
        load = datasets.load if name_or_directory in DATASETS else load_directory
        data = load(name_or_directory)
        self._data_digests[data.name] = compute_data_digest(data)
        return data

    def compare(self, name: str, rows: Any, original: Any = None) -> pd.DataFrame:
        """Return the original's rows, the reference results' and this run's in one table.

        Args:
            name: The table's name: `NAME.csv` in the chapter's reference results.
            rows: The result of `run`, or anything that `pandas.DataFrame` accepts.
            original: The thesis's or the report's rows, if it has any.

        Returns:
            This run's columns after the column `source`: "thesis", "reference" or "this run".
            A result that was read from the reference results has no "this run" rows.
        """
        sources = {} if original is None else {"thesis": pd.DataFrame(original)}
        is_experiment = isinstance(rows, ExperimentResult)
        table = rows.tables[name] if is_experiment else pd.DataFrame(rows)
        if self._output_directory and not is_experiment:
            results.write_table(table, self._output_directory, name)
        if (self._reference_directory / f"{name}.csv").exists():
            sources["reference"] = results.read_table(self._reference_directory, name)
        if not (is_experiment and rows.is_stored and "reference" in sources):
            sources["this run"] = table
        joined = pd.concat([part.assign(source=source) for source, part in sources.items()])
        return joined.reindex(columns=["source", *table.columns]).reset_index(drop=True)

    def expect(self, what: str, value: float, low: float, high: float) -> None:
        """Raise AssertionError unless `low <= value <= high`, under the default parameters only."""
        if self._is_default and not low <= value <= high:
            raise AssertionError(f"{what} is {value:.4g}, outside its range of {low} to {high}.")

    def provenance(self) -> pd.DataFrame:
        """Return a table of how the reference results and this run were made. Call it last."""
        this_run = {
            "parameters": self.config.model_dump(),
            "data": self._data_digests,
            **results.describe_process(self.device),
            "seconds": round(time.monotonic() - self._start_time),
        }
        if self._output_directory:
            content = results.read_provenance_file(self._output_directory)
            results.write_provenance_file(this_run | content, self._output_directory)
        columns = {"reference": results.read_provenance(self._reference_directory)}
        demo_records = [each for each in self._stored_provenance if each["profile"] == "demo"]
        if demo_records:
            columns["stored demonstration"] = results.merge_provenance(demo_records)
        if self._data_digests or self.config.profile != "reference":
            columns["this run"] = this_run
        return make_provenance_table(columns)


def _list_injected_names(cells: list[str]) -> list[str]:
    """papermill accepts any name, so read the cell that it injected to catch a mistyped one."""
    injected = [cell for cell in cells if cell.startswith("# Parameters\n")]
    nodes = ast.walk(ast.parse(injected[-1] if injected else ""))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
