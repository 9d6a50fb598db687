"""The thesis's methods: principal components of a layer's input (A) or output (B) channels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.covariance import RunningCovariance, to_float64
from thesis_lib.pruning.forms import (
    Plan,
    apply_plan,
    get_kernel_size,
    get_shape,
    get_weight_matrix,
    set_factor_weights,
)
from thesis_lib.pruning.hooks import register_hooks
from thesis_lib.pruning.layers import Layer, ModelAnalysis, require_called


@dataclass(frozen=True)
class Components:
    """For each group of channels: their mean, and the covariance's eigensystem, largest first."""

    mean: Tensor
    variances: Tensor
    directions: Tensor  # one eigenvector per row

    def select_rank(self, fraction: float) -> int:
        """The smallest rank that retains `fraction` of the variance in every group."""
        cumulative = self.variances.cumsum(1)
        rank = int((cumulative < fraction * cumulative[:, -1:]).sum(1).max()) + 1
        return rank if fraction < 1 else self.variances.shape[1]

    def compute_discarded_fraction(self, rank: int) -> float:
        return float(self.variances[:, rank:].sum() / self.variances.sum().clamp_min(1e-300))


def compute_components(
    model: nn.Module, layers: Iterable[Layer], batches: Iterable[Batch], method: str
) -> dict[str, Components]:
    """One pass over the images. Every position of every image is one observation."""
    statistics = {layer: RunningCovariance() for layer in layers}

    def accumulate_rows(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        statistics[layer].add_rows(layer.to_rows(inputs if method == "inputs" else output))

    with register_hooks((layer.module, partial(accumulate_rows, layer)) for layer in statistics):
        for batch in show_progress(batches, "Collecting statistics"):
            batch.run_model(model)
    require_called(layer.name for layer, running in statistics.items() if not running.count)
    components = {}
    for layer, running in statistics.items():
        variances, eigenvectors = torch.linalg.eigh(running.covariance)
        components[layer.name] = Components(
            running.mean, variances.flip(1).relu(), eigenvectors.flip(2).mT
        )
    return components


def select_layers(analysis: ModelAnalysis, ranks: Mapping[str, int] | None) -> None:
    """Keep the named layers, or the thesis's: all convolutions but the first and the 1 x 1 ones."""
    if invalid_names := [name for name in ranks or () if name not in analysis.layers]:
        name = invalid_names[0]
        reason = analysis.skipped_layers.get(name, f"the layers are {', '.join(analysis.layers)}")
        raise ValueError(f"ranks has an invalid layer name {name!r}: {reason}.")
    for index, (name, layer) in enumerate(list(analysis.layers.items())):
        if ranks is not None:
            if name not in ranks:
                analysis.skip_layer(name, "no rank given")
        elif len(analysis.layers) + len(analysis.skipped_layers) > 1:
            if get_kernel_size(layer.module) == (1, 1):
                analysis.skip_layer(name, "the thesis skips dense and 1 x 1 layers")
            elif index == 0:
                analysis.skip_layer(name, "the thesis skips the first convolution")


def project_layers(
    model: nn.Module, components: dict[str, Components], ranks: Mapping[str, int], method: str
) -> tuple[nn.Module, Plan]:
    """Keep each layer's leading components.

    The thesis subtracts the mean in the first factor, which changes the meaning of zero padding.
    Here the second factor's bias adds back the part of the mean outside the components' span, so at
    full rank the layer is reproduced at the borders too.
    """
    for name, rank in ranks.items():
        max_rank = components[name].variances.shape[1]
        if not (isinstance(rank, int) and 1 <= rank <= max_rank):
            raise ValueError(
                f"ranks[{name!r}] must be an integer from 1 to {max_rank}, not {rank!r}."
            )
    layers: dict[str, Any] = {name: model.get_submodule(name) for name in ranks}
    shapes = {}
    for name, layer in layers.items():
        shapes[name] = replace(get_shape(layer), form=method, rank=ranks[name])
    plan = Plan(shapes)
    pruned = apply_plan(model, plan)
    for name, layer in layers.items():
        weight = to_float64(get_weight_matrix(layer))
        mean = components[name].mean[..., None]
        bias = weight.new_zeros(*weight.shape[:2], 1)
        if layer.bias is not None:
            bias += to_float64(layer.bias).view_as(bias)
        q = components[name].directions[:, : ranks[name]]
        if method == "inputs":
            kernels = weight.unflatten(2, (q.shape[2], -1))  # groups x outputs x channels x taps
            factors = [q, q[:, None] @ kernels]
            bias += kernels.sum(3) @ (mean - q.mT @ (q @ mean))
        else:
            factors = [q @ weight, q.mT]
            bias = mean + q.mT @ (q @ (bias - mean))
        set_factor_weights(pruned.get_submodule(name), factors, bias)
    return pruned, plan
