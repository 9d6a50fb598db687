"""What every kind of pruning shares: the working copy, its analysis, the images and the result."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from torch import nn

from thesis_lib.pruning import variance as pca
from thesis_lib.pruning.accuracy import ValidationData
from thesis_lib.pruning.batches import BatchReader
from thesis_lib.pruning.budget import BudgetPruner, Fit
from thesis_lib.pruning.calibration import (
    MAX_HELD_OUT_COUNT,
    Images,
    hold_out_images,
    iterate_batches,
    sample_images,
)
from thesis_lib.pruning.forms import transfer_weights
from thesis_lib.pruning.input_scale import find_scale_mismatch
from thesis_lib.pruning.layers import ModelAnalysis, analyze_model
from thesis_lib.pruning.outputs import SCALE_IMAGE_COUNT, OutputMetric, split_pairs
from thesis_lib.pruning.recovery import make_working_copy
from thesis_lib.pruning.refit import PruningOptions
from thesis_lib.pruning.result import Pruned, count_macs, count_parameters, make_layer_report
from thesis_lib.pruning.wrappers import unwrap_model, unwrap_name

CALLER_LEVEL = 4  # the stack level of the caller of `prune`, beyond its two decorators


class PreparedModel:
    """The arguments are those of `prune`. `working_model` is a full-precision copy of `model`."""

    def __init__(
        self,
        model: nn.Module,
        images: Images,
        *,
        method: str | None = None,
        ranks: Mapping[str, int] | None = None,
        validation_images: Images | None = None,
        validation_data: Any = None,
        ignored_layers: Iterable[str | nn.Module] = (),
        samples: int = 512,
        check_scale: bool = True,
    ) -> None:
        if samples < 1:
            raise ValueError(f"{samples=} must be at least 1.")
        ignored_names = _list_ignored_names(model, ignored_layers)
        self.model = model = unwrap_model(model)
        self.working_model = make_working_copy(model)
        reference = next(self.working_model.parameters())  # supplies the device and dtype
        reader = BatchReader(self.working_model)
        if method:
            stream = (batch.to(reference) for batch in iterate_batches(images, reader))
            sample = next(stream)
            self.stream = chain([sample], stream)
            if not isinstance(images, Iterator):  # which could not be read twice
                sample = sample_images(images, reader, SCALE_IMAGE_COUNT)
            held_out = sample[:SCALE_IMAGE_COUNT]
        elif validation_images is None:
            sample, held_out = hold_out_images(images, reader, samples)
        else:
            sample = sample_images(images, reader, samples)
        if validation_images is not None:
            held_out = sample_images(validation_images, reader, 8 * MAX_HELD_OUT_COUNT)
        self.sample, self.held_out = sample.to(reference), held_out.to(reference)

        self.analysis = analysis = analyze_model(self.working_model, self.sample)
        self.ranks = ranks and {unwrap_name(name, model): rank for name, rank in ranks.items()}
        if method:  # before any other skip, as it counts the first convolution
            analysis.require_layers()
            pca.select_layers(analysis, self.ranks)
        _skip_layers(analysis, {unwrap_name(name, model) for name in ignored_names}, not method)
        mismatch = check_scale and find_scale_mismatch(self.working_model, analysis, self.sample)
        if mismatch:
            if not method:
                raise ValueError(mismatch)
            warnings.warn(mismatch, stacklevel=CALLER_LEVEL + 1)
        pairs = split_pairs(self.sample[:SCALE_IMAGE_COUNT])
        self.metric = OutputMetric(self.working_model, pairs, analysis.head_names)
        self.validation = None
        if validation_data is not None:
            self.validation = ValidationData(validation_data, self.working_model)

    def make_pruner(self, options: PruningOptions) -> BudgetPruner:
        return BudgetPruner(self.working_model, self.analysis, self.sample, self.metric, options)

    def make_result(self, fit: Fit) -> Pruned:
        pruned = transfer_weights(fit.model, self.model, fit.plan)
        error, agreement = self.metric.compare_model(fit.model, self.held_out)
        traced_batch = self.sample[: self.analysis.traced_batch_size]
        result = Pruned(
            pruned,
            make_layer_report(self.model, pruned, self.analysis, fit.plan, fit.layer_errors),
            fit.plan,
            macs=count_macs(fit.model, traced_batch) / count_macs(self.working_model, traced_batch),
            parameters=count_parameters(pruned) / count_parameters(self.model),
            error=error,
            agreement=agreement,
            speedup=fit.speedups,
        )
        result.keep_images(self.sample, self.held_out)
        if self.validation:
            result.accuracy = {
                "original": self.validation.original_accuracy,
                "pruned": self.validation.measure_accuracy(fit.model),
            }
        return result


def _list_ignored_names(model: nn.Module, ignored_layers: Iterable[str | nn.Module]) -> set[str]:
    """The names of the modules in `ignored_layers`, and of their submodules."""
    modules = dict(model.named_modules(remove_duplicate=False))
    ignored_modules: set[nn.Module] = set()
    for layer in (
        [ignored_layers] if isinstance(ignored_layers, str | nn.Module) else ignored_layers
    ):
        module = modules.get(layer) if isinstance(layer, str) else layer
        if module is None or module not in modules.values():
            raise ValueError(
                f"ignored_layers has {layer!r}, which is not in model.named_modules()."
            )
        ignored_modules.update(module.modules())
    return {name for name, module in modules.items() if module in ignored_modules}


def _skip_layers(analysis: ModelAnalysis, ignored_names: set[str], is_refitted: bool) -> None:
    for name, layer in list(analysis.layers.items()):
        if name in ignored_names:
            analysis.skip_layer(name, "in ignored_layers")
        elif layer.is_selected and is_refitted:  # its rows differ between the two models
            analysis.skip_layer(name, "it follows a data-dependent selection")
        elif layer.norm_name in ignored_names:
            layer.norm_name, layer.is_residual = None, False
    analysis.require_layers()
