"""`prune`: the entry point to the thesis's PCA methods and to budgeted pruning."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import nn

from thesis_lib.pruning import variance as pca
from thesis_lib.pruning.acceleration import SpeedupPruner
from thesis_lib.pruning.batches import BatchReader
from thesis_lib.pruning.budget import Fit
from thesis_lib.pruning.calibration import Images, iterate_batches
from thesis_lib.pruning.error_limit import make_refusal, select_error_limit
from thesis_lib.pruning.forms import DEPTHWISE
from thesis_lib.pruning.layers import analyze_model
from thesis_lib.pruning.preparation import CALLER_LEVEL, PreparedModel
from thesis_lib.pruning.recovery import make_working_copy
from thesis_lib.pruning.refit import PruningOptions
from thesis_lib.pruning.result import Pruned, count_parameters
from thesis_lib.pruning.runtimes import Runtime, validate_runtime

METHODS = ("inputs", "outputs")


@torch.inference_mode(False)
@torch.no_grad()
def prune(
    model: nn.Module,
    images: Images,
    *,
    method: str | None = None,
    variance: float | None = None,
    ranks: Mapping[str, int] | None = None,
    macs: float | None = None,
    parameters: float | None = None,
    speedup: float | None = None,
    max_accuracy_drop: float | None = None,
    max_error: float | None = None,
    validation_images: Images | None = None,
    validation_data: Any = None,
    ignored_layers: Iterable[str | nn.Module] = (),
    depthwise: bool | None = None,
    runtime: str = "pytorch",
    batch_size: int = 64,
    threads: int | None = None,
    samples: int = 512,
    check_scale: bool = True,
    pruning_options: PruningOptions = PruningOptions(),  # noqa: B008
) -> Pruned:
    """Prune a copy of `model`.

    Pass exactly one of `method`, `macs`, `parameters`, `speedup` and `max_accuracy_drop`.

    Args:
        model: The module to prune. It is not modified. DataParallel and torch.compile wrappers
            are removed from the copy.
        images: Unlabeled calibration data, preprocessed for `model`: a float tensor, usually
            N x C x H x W, a tuple or dictionary of tensors for several inputs, or a DataLoader.
        method: "inputs" (the thesis's Method A) or "outputs" (Method B). Fits on all of `images`.
        variance: With `method`, the fraction of variance to retain, in (0, 1]. Default 0.9.
        ranks: With `method`, ranks by layer name, instead of `variance`.
        macs: Fraction of the multiply-adds to retain, in (0, 1].
        parameters: Fraction of the parameters to retain, in (0, 1].
        speedup: Target ratio of original to pruned latency in `runtime`, at least 1.
            A UserWarning is issued if it is not reached.
        max_accuracy_drop: Return the fastest model found that loses at most this many percentage
            points of top-1 accuracy on `validation_data`.
        max_error: The largest `Pruned.error` to accept under a budget. `math.inf` accepts any.
            The default is 0.15, or 1 for a classifier of 100 or more classes whose
            `Pruned.agreement` is at least 0.8.
        validation_images: The data on which to measure `Pruned.error` and `Pruned.agreement`. By
            default a budget holds out part of `images`, and `method` reuses 32 of them.
        validation_data: Labelled data on which to measure `Pruned.accuracy`: (images, labels),
            or a DataLoader of such pairs.
        ignored_layers: Modules of `model`, or their names, to leave unchanged with their contents.
        depthwise: Whether a budget may use the depthwise form, which is accurate but slow. By
            default only `parameters`, and a latency budget in PyTorch, may.
        runtime: Where latency is measured: "pytorch" (eager, on the model's device) or
            "onnxruntime" (on the CPU).
        batch_size: The batch size at which latency is measured.
        threads: The thread count of ONNX Runtime. Default: `torch.get_num_threads()`.
        samples: The largest number of images that a budget fits on.
        check_scale: Check that `images` has the scale on which `model` was trained. A mismatch is
            an error under a budget, and a UserWarning with `method`.
        pruning_options: Ablation switches for the budgets.

    Returns:
        The pruned model, with its costs, its output error and a per-layer report.

    Raises:
        TypeError: If `model` is not a module with parameters, or `images` is not floating-point.
        ValueError: If the arguments conflict or are out of range, `images` is ambiguous or wrongly
            scaled, `model` fails on it or has no prunable layer, or `macs` or `parameters` is
            unreachable.
        MaxErrorExceeded: If the error is above `max_error`. It is a ValueError.
    """
    modes = {"macs": macs, "parameters": parameters, "speedup": speedup, "method": method}
    modes["max_accuracy_drop"] = max_accuracy_drop
    mode, budget = validate_arguments(model, modes, variance, ranks)
    validate_runtime(runtime, batch_size, threads)
    is_timed = mode in ("speedup", "max_accuracy_drop")
    if runtime != "pytorch" and not is_timed:
        raise ValueError(f"{runtime=} requires speedup or max_accuracy_drop: {mode} times nothing.")
    if max_error is not None and (mode in ("method", "max_accuracy_drop") or not max_error > 0):
        raise ValueError(
            f"{max_error=} must be positive, and requires macs, parameters or speedup."
        )
    if max_accuracy_drop is not None and validation_data is None:
        raise ValueError("max_accuracy_drop requires validation_data, which has labels.")
    prepared = PreparedModel(
        model,
        images,
        method=method,
        ranks=ranks,
        validation_images=validation_images,
        validation_data=validation_data,
        ignored_layers=ignored_layers,
        samples=samples,
        check_scale=check_scale,
    )
    if method:
        return prepared.make_result(_fit_method(prepared, method, variance))

    options = select_forms(pruning_options, depthwise, mode, runtime)
    metric, held_out = prepared.metric, prepared.held_out
    fit_budget: Callable[[float], Fit]
    if is_timed:
        timed = Runtime(runtime, prepared.model, prepared.sample, batch_size, threads)
        speedup_pruner = SpeedupPruner(prepared, options, timed)
        if prepared.validation and mode == "max_accuracy_drop":
            return prepared.make_result(speedup_pruner.find_fastest(prepared.validation, budget))
        fit_budget = speedup_pruner.fit_budget
        fit = speedup_pruner.reach_speedup(budget)
    else:
        pruner = prepared.make_pruner(options)
        fit_budget = partial(pruner.fit_budget, mode)
        fit = fit_budget(budget)
    result = prepared.make_result(fit)

    limit = select_error_limit(max_error, metric.class_count, result.agreement)
    if result.error > limit:

        def is_within_limit(looser_budget: float) -> bool:
            error, agreement = metric.compare_model(fit_budget(looser_budget).model, held_out)
            return error <= select_error_limit(max_error, metric.class_count, agreement)

        raise make_refusal(result, mode, budget, limit, is_within_limit)
    if fit.warning:
        warnings.warn(fit.warning, stacklevel=CALLER_LEVEL)
    if not len(held_out) and limit < math.inf:
        message = f"images has {len(prepared.sample)}: too few to hold any out and check max_error."
        warnings.warn(message, stacklevel=CALLER_LEVEL)
    return result


@torch.no_grad()
def compute_spectra(
    model: nn.Module, images: Images, method: str = "inputs"
) -> dict[str, pca.Components]:
    """Compute the principal components of every prunable layer's channels.

    Args:
        model: The module to analyze. It is not modified.
        images: Calibration data, as for `prune`.
        method: "inputs" or "outputs": which channels of each layer to analyze.

    Returns:
        By layer name: `mean` and `variances` (groups x channels), and `directions`
        (groups x channels x channels), in descending order of variance.

    Raises:
        TypeError, ValueError: As for `prune`.
    """
    validate_arguments(model, {"method": method})
    working_model = make_working_copy(model)
    reference = next(working_model.parameters())
    stream = (batch.to(reference) for batch in iterate_batches(images, BatchReader(working_model)))
    first_batch = next(stream)
    analysis = analyze_model(working_model, first_batch)
    analysis.require_layers()
    batches = chain([first_batch], stream)
    return pca.compute_components(working_model, analysis.layers.values(), batches, method)


def _fit_method(prepared: PreparedModel, method: str, variance: float | None) -> Fit:
    model, layers = prepared.working_model, prepared.analysis.layers.values()
    spectra = pca.compute_components(model, layers, prepared.stream, method)
    if prepared.ranks:
        ranks = {name: rank for name, rank in prepared.ranks.items() if name in spectra}
    else:
        ranks = {name: spectra[name].select_rank(variance or 0.9) for name in spectra}
    fitted, plan = pca.project_layers(model, spectra, ranks, method)
    errors = {name: spectra[name].compute_discarded_fraction(ranks[name]) for name in ranks}
    return Fit(fitted, plan, errors)


def select_forms(
    options: PruningOptions, depthwise: bool | None, mode: str, runtime: str
) -> PruningOptions:
    """By default, allow the depthwise form only where it is timed, or where time is no concern."""
    if depthwise is None:
        depthwise = mode == "parameters" or (mode != "macs" and runtime == "pytorch")
    forms = tuple(form for form in options.forms if depthwise or form != DEPTHWISE)
    return replace(options, forms=forms)


def validate_arguments(
    model: nn.Module,
    modes: dict[str, Any],
    variance: float | None = None,
    ranks: Mapping[str, int] | None = None,
) -> tuple[str, Any]:
    """Return the name and value of the one item of `modes` that is not None."""
    if not isinstance(model, nn.Module) or not count_parameters(model):
        raise TypeError("model must be a torch.nn.Module with parameters.")
    return validate_budget(modes, variance, ranks)


def validate_budget(
    modes: dict[str, Any], variance: float | None = None, ranks: Mapping[str, int] | None = None
) -> tuple[str, Any]:
    """The checks of `validate_arguments` that need no model."""
    names = [name for name, value in modes.items() if value is not None]
    if len(names) != 1:
        raise ValueError(f"Pass exactly one of {', '.join(modes)}; got {names}.")
    name, value = names[0], modes[names[0]]
    if name == "method" and value not in METHODS:
        raise ValueError(
            f"method must be 'inputs' (Method A) or 'outputs' (Method B), not {value!r}."
        )
    if variance is not None and ranks is not None:
        raise ValueError("Pass variance or ranks, not both.")
    if name != "method" and (variance is not None or ranks is not None):
        raise ValueError("variance and ranks require method.")
    if name == "speedup" and not 1 <= value < math.inf:
        raise ValueError(f"speedup must be a finite factor of at least 1, not {value}.")
    if name == "max_accuracy_drop" and not 0 <= value < 100:
        raise ValueError(f"max_accuracy_drop must be in percentage points, from 0, not {value}.")
    for key, fraction in {name: value, "variance": variance}.items():
        is_fraction = key in ("macs", "parameters", "variance") and fraction is not None
        if is_fraction and not 0 < fraction <= 1:
            raise ValueError(f"{key} must be the fraction to retain, in (0, 1], not {fraction}.")
    return name, value
