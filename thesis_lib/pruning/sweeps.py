"""`sweep_budgets`: several budgets from one analysis, with the latency and accuracy of each."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch
from torch import nn

from thesis_lib.pruning.acceleration import CONFIRMATION_TOLERANCE, SpeedupPruner
from thesis_lib.pruning.api import select_forms, validate_arguments
from thesis_lib.pruning.calibration import Images, show_progress
from thesis_lib.pruning.forms import copy_for_evaluation
from thesis_lib.pruning.preparation import CALLER_LEVEL, PreparedModel
from thesis_lib.pruning.refit import PruningOptions
from thesis_lib.pruning.result import Pruned
from thesis_lib.pruning.runtimes import Runtime, validate_runtime
from thesis_lib.pruning.timing import measure_min_duration


@dataclass
class Sweep:
    """The result of `sweep_budgets`.

    Attributes:
        table: The unpruned model, whose budget is NaN, and then one row for each budget: `macs`,
            `parameters`, `error`, `agreement`, `speedup`, `milliseconds` for a batch, and
            `accuracy` with `validation_data`.
        results: The pruned models, by budget.
    """

    table: pd.DataFrame
    results: dict[float, Pruned] = field(repr=False)

    def plot_tradeoff(self) -> Any:
        """Plot accuracy, or else agreement, or else error, against latency. Return the axes."""
        labels = {
            "accuracy": "Validation accuracy (%)",
            "agreement": "Top-1 agreement with the unpruned model",
            "error": "Output error (fraction of variance)",
        }
        complete_columns = self.table.dropna(axis="columns").columns
        column = next((name for name in labels if name in complete_columns), "error")
        table = self.table.sort_values("milliseconds")
        axes = table.plot("milliseconds", column, marker="o", legend=False)
        axes.set(xlabel="Latency of a batch (ms)", ylabel=labels[column])
        for budget, *point in table[["budget", "milliseconds", column]].itertuples(index=False):
            label = "unpruned" if pd.isna(budget) else f"{budget:g}"
            axes.annotate(label, point, (0, 6), textcoords="offset points", ha="center")
        axes.margins(0.1)
        return axes


@torch.inference_mode(False)
@torch.no_grad()
def sweep_budgets(
    model: nn.Module,
    images: Images,
    *,
    macs: Iterable[float] | None = None,
    parameters: Iterable[float] | None = None,
    speedup: Iterable[float] | None = None,
    validation_images: Images | None = None,
    validation_data: Any = None,
    ignored_layers: Iterable[str | nn.Module] = (),
    runtime: str = "pytorch",
    batch_size: int = 64,
    threads: int | None = None,
    depthwise: bool | None = None,
    samples: int = 512,
    check_scale: bool = True,
) -> Sweep:
    """Prune `model` to each of several budgets. No result is refused for its error.

    Pass a list for one of `macs`, `parameters` and `speedup`. The other arguments are those of
    `prune`.
    """
    lists = {"macs": macs, "parameters": parameters, "speedup": speedup}
    budget_lists = {
        name: list(values) if isinstance(values, Iterable) else [values]
        for name, values in lists.items()
        if values is not None
    }
    if len(budget_lists) != 1 or not all(budget_lists.values()):
        raise ValueError("Pass a list of budgets for exactly one of macs, parameters and speedup.")
    (budget_name,) = budget_lists
    budgets = list(dict.fromkeys(map(float, budget_lists[budget_name])))
    for budget in budgets:
        validate_arguments(model, {budget_name: budget})
    validate_runtime(runtime, batch_size, threads)
    prepared = PreparedModel(
        model,
        images,
        validation_images=validation_images,
        validation_data=validation_data,
        ignored_layers=ignored_layers,
        samples=samples,
        check_scale=check_scale,
    )
    timed = Runtime(runtime, prepared.model, prepared.sample, batch_size, threads)
    pruning_options = select_forms(PruningOptions(), depthwise, budget_name, runtime)
    if budget_name == "speedup":
        speedup_pruner = SpeedupPruner(prepared, pruning_options, timed)
    else:
        pruner = prepared.make_pruner(pruning_options)
        pruner.find_plan(budget_name, min(budgets))  # raises before any fit if it is unreachable

    results, rows = {}, []
    for budget in show_progress(budgets, "Budgets"):
        if budget_name == "speedup":
            fit = speedup_pruner.reach_speedup(budget)
            result = prepared.make_result(fit)
            if fit.warning:
                warnings.warn(fit.warning, stacklevel=CALLER_LEVEL)
        else:
            result = prepared.make_result(pruner.fit_budget(budget_name, budget))
            timer = timed.make_timer(pruned=copy_for_evaluation(result.model))
            total = timer.measure_speedup("original", "pruned", tolerance=CONFIRMATION_TOLERANCE)
            result.speedup = {"total": total}
        results[budget] = result
        row = {name: getattr(result, name) for name in ("macs", "parameters", "error", "agreement")}
        row |= {"speedup": result.speedup["total"], "accuracy": result.accuracy.get("pruned")}
        rows.append({"budget": budget} | row)
    original = dict.fromkeys(rows[0], 1.0) | {"budget": None, "error": 0.0}
    table = pd.DataFrame([original | {"accuracy": result.accuracy.get("original")}, *rows])
    # One latency and paired ratios, so that a change in system load does not reorder the rows.
    table["milliseconds"] = 1000 * measure_min_duration(timed.run_original, timed.device)
    table["milliseconds"] /= table["speedup"]
    return Sweep(table if prepared.validation else table.drop(columns="accuracy"), results)
