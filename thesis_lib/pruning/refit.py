"""Least-squares fitting of each pruned layer, on its inputs in the pruned model.

Layers are fitted in execution order, so each partly corrects the errors of the preceding layers.
All batches pause at a layer while it is fitted. No gradient step is taken.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.candidates import Candidates
from thesis_lib.pruning.channel_order import make_channel_solver, regress_channels
from thesis_lib.pruning.covariance import RunningCovariance, add_ridge, compute_ridge, to_float64
from thesis_lib.pruning.depthwise import DepthwiseSolver
from thesis_lib.pruning.factors import TwoFactorSolver
from thesis_lib.pruning.forms import (
    DEPTHWISE,
    FORMS,
    UNFACTORIZED,
    Plan,
    Shape,
    copy_model,
    get_groups,
    get_kernel_size,
    get_shape,
    get_weight_matrix,
    is_depthwise,
    set_factor_weights,
)
from thesis_lib.pruning.hooks import run_unhooked
from thesis_lib.pruning.layers import Layer, ModelAnalysis, require_called
from thesis_lib.pruning.norms import compute_scale_and_shift
from thesis_lib.pruning.passes import LayerCall, iterate_layer_calls, visit_layers
from thesis_lib.pruning.sensitivity import Sensitivity, compute_row_limit, sample_positions

MAX_ITERATIONS = 8
MAX_TARGET_ELEMENTS = 2**27  # over all layers, so that memory is independent of depth
MAX_PAUSED_ELEMENTS = 2**27  # of one layer's inputs and outputs, over all paused batches


@dataclass(frozen=True)
class PruningOptions:
    """Ablation switches for budgeted pruning.

    Attributes:
        forms: The factorization forms to consider.
        gradients: Weight each layer's error by its effect on the model output.
        refit: Regress the original layer's outputs on the pruned model's inputs.
        alternate: Refine the initial factors by alternating least squares.
        shortcuts: Also correct the error that arrives along a residual shortcut.
        channels: Also consider removing channels.
    """

    forms: tuple[str, ...] = FORMS
    gradients: bool = True
    refit: bool = True
    alternate: bool = True
    shortcuts: bool = True
    channels: bool = True


class Target(NamedTuple):
    """A sample of a layer's outputs in the original model, for one batch."""

    positions: Tensor
    weights: Tensor
    rows: Tensor  # includes the shortcut, if `LayerFitter` corrects its error
    output_size: list[int]


@dataclass
class LayerFitter:
    """Sets the weights of the new layers in `apply_plan(original, plan)`."""

    original: nn.Module
    analysis: ModelAnalysis
    batches: list[Batch]
    sensitivities: dict[str, Sensitivity]
    candidates: dict[str, Candidates]
    channel_orders: dict[Any, Tensor]  # by channel group, most important first
    options: PruningOptions

    def count_batches(self, layer: Layer) -> int:
        """The batches that can pause at `layer` and at all later layers.

        Where activations are too large for all to fit in memory, each image has many positions.
        """
        layers = list(self.analysis.layers.values())
        size = max(
            x.input_size.numel() + x.output_size.numel() for x in layers[layers.index(layer) :]
        )
        batch_size = size * len(self.batches[0]) // self.analysis.traced_batch_size
        return max(1, min(len(self.batches), MAX_PAUSED_ELEMENTS // batch_size))

    def fit_model(self, pruned: nn.Module, plan: Plan) -> None:
        pending = {
            name: layer for name, layer in self.analysis.layers.items() if name in plan.shapes
        }
        passes: list[tuple[dict[str, Target], Iterator[LayerCall]]] = []
        with ExitStack() as stack:

            def start_pass() -> None:
                layers = list(pending.values())
                targets = self._sample_targets(plan, layers, len(passes))
                model = _share_weights(pruned, targets)
                calls = iterate_layer_calls(model, self.batches[len(passes)], layers)
                passes.append((targets, stack.enter_context(closing(calls))))

            for _ in show_progress(range(len(pending)), "Fitting layers"):
                if not passes:
                    start_pass()
                call = next(passes[0][1], None)  # its layer is the next one to be complete
                require_called(pending if call is None else ())
                assert call is not None
                layer = call.layer
                while len(passes) < self.count_batches(layer):
                    start_pass()
                calls = [call, *(next(other_calls, None) for _, other_calls in passes[1:])]
                require_called({layer.name for c in calls if c is None or c.layer is not layer})
                targets = [batch_targets.pop(layer.name) for batch_targets, _ in passes]
                self._fit_layer(pruned.get_submodule(layer.name), plan, calls, targets)
                del pending[layer.name], call, calls, targets

    def _sample_targets(self, plan: Plan, layers: list[Layer], index: int) -> dict[str, Target]:
        """Run the original model on the batch at `index`."""
        targets = {}

        def record_target(call: LayerCall) -> None:
            layer = call.layer
            max_rows = MAX_TARGET_ELEMENTS // (len(plan.shapes) * len(layer.module.weight))
            row_count = max(2, min(compute_row_limit(layer), max_rows))
            importances = self.sensitivities[layer.name].importances[index]
            count = math.ceil(row_count / self.count_batches(layer))
            positions, weights = sample_positions(importances, count, index)
            rows = layer.to_rows(call.output, positions) + self._scale_shortcut(call, positions)
            size = list(call.output.shape)
            size[layer.channel_axis] = plan.shapes[layer.name].outputs
            rows = self._select_outputs(rows, layer, plan, axes=[2])
            targets[layer.name] = Target(positions, weights, rows, size)

        visit_layers(self.original, self.batches[index], layers, record_target)
        require_called(layer.name for layer in layers if layer.name not in targets)
        return targets

    def _scale_shortcut(self, call: LayerCall, positions: Tensor) -> Tensor | int:
        """The shortcut's rows, in the units of the layer's output."""
        if call.shortcut is None or not self.options.shortcuts:
            return 0
        rows = call.layer.to_rows(call.shortcut, positions)
        if not call.layer.norm_name:
            return rows
        scale, _ = compute_scale_and_shift(self.original.get_submodule(call.layer.norm_name))
        scale = scale.view(len(rows), 1, -1)
        # Its inverse, damped for channels whose scale is near zero.
        return rows * scale / (scale.square() + 1e-4 * scale.square().mean() + 1e-30)

    def _fit_layer(
        self, module: nn.Module, plan: Plan, calls: list[Any], targets: list[Target]
    ) -> None:
        layer = calls[0].layer
        shape = plan.shapes[layer.name]
        g = self._select_outputs(self.sensitivities[layer.name].metric, layer, plan, axes=[1, 2])
        weight = prior = self._compute_prior(layer, plan)
        fixed_factors: list[Tensor] = []
        if directions := self.candidates[layer.name].directions:  # too wide to refit both factors
            encoder, decoder = directions
            fixed_factors = [encoder[:, : shape.rank] @ prior]
            prior = decoder[..., : shape.rank]
            shape = Shape(0, 0, UNFACTORIZED)  # fit only the decoder; the counts are unused

        statistics = RunningCovariance(size=prior.shape[2])
        for call, (positions, weights, rows, _) in zip(calls, targets, strict=True):
            patches = layer.extract_patches(call.inputs, positions)
            if self.options.refit:
                rows = rows - self._scale_shortcut(call, positions)
            else:
                rows = patches @ weight.mT.to(patches)
                if layer.module.bias is not None:
                    bias = layer.module.bias.view(get_groups(layer.module), 1, -1)
                    rows += self._select_outputs(bias, layer, plan, axes=[2])
            for factor in fixed_factors:
                patches = patches @ factor.mT.to(patches)
            statistics.add_rows(torch.cat([patches, rows], 2), weights)

        iteration_count = 0
        if self.options.alternate:
            # An iteration's cost is cubic in the patch size, and later iterations improve little.
            iteration_count = max(1, min(MAX_ITERATIONS, 10**7 // prior.shape[2] ** 2))
        kernel = get_kernel_size(layer.module)
        factors, bias = fit_factors(statistics, prior, g, kernel, shape, iteration_count)
        set_factor_weights(module, _balance_norms(fixed_factors + factors), bias)
        for call in calls:
            call.output.copy_(run_unhooked(module, call.inputs))

    def _select_outputs(self, values: Tensor, layer: Layer, plan: Plan, axes: list[int]) -> Tensor:
        """The retained output channels of `values`, whose first axis runs over groups."""
        count = plan.shapes[layer.name].outputs
        if count < len(layer.module.weight):
            channels = self.channel_orders[layer.output_group][:count].to(values.device)
            for axis in [0] if is_depthwise(layer.module) else axes:
                values = values.index_select(axis, channels)
        return values

    def _compute_prior(self, layer: Layer, plan: Plan) -> Tensor:
        """The original weights, with each removed input channel regressed on the retained ones."""
        weight = to_float64(get_weight_matrix(layer.module))
        count = plan.shapes[layer.name].inputs
        if count < get_shape(layer.module).inputs and not is_depthwise(layer.module):
            solver = make_channel_solver(layer, self.sensitivities[layer.name])
            channels = self.channel_orders[layer.input_group][:count]
            weight = regress_channels(solver, weight, channels)[1].flatten(2)
        return self._select_outputs(weight, layer, plan, axes=[1])


def _share_weights(model: nn.Module, targets: dict[str, Target]) -> nn.Module:
    """A copy for one pass, whose layers in `targets` only allocate an output to be filled in."""

    def allocate_output(size: list[int], *args: Tensor, **kwargs: Tensor) -> Tensor:
        return (*args, *kwargs.values())[0].new_zeros(size)

    result = copy_model(model, {id(parameter): parameter for parameter in model.parameters()})
    for name, target in targets.items():
        vars(result.get_submodule(name))["forward"] = partial(allocate_output, target.output_size)
    return result


def fit_factors(
    statistics: RunningCovariance,
    prior: Tensor,
    g: Tensor,
    kernel: tuple[int, int],
    shape: Shape,
    iteration_count: int,
) -> tuple[list[Tensor], Tensor]:
    """Factors and a bias that map patches to targets, ridge-regularized towards `prior`.

    Each row of `statistics` is a patch followed by its target.
    """
    sizes = [prior.shape[2], prior.shape[1]]
    patch_mean, target_mean = statistics.mean[:, None].split(sizes, 2)
    covariance, cross = statistics.covariance.split(sizes, 2)
    p = add_ridge(covariance, statistics.count)
    cross = cross.mT + compute_ridge(covariance, statistics.count) * prior
    weight = torch.cholesky_solve(cross.mT, torch.linalg.cholesky(p)).mT
    factors = [weight]
    if shape.form != UNFACTORIZED:
        solver: DepthwiseSolver | TwoFactorSolver
        if shape.form == DEPTHWISE:
            solver = DepthwiseSolver(p, g, kernel)
        else:
            solver = TwoFactorSolver(p, g, kernel, shape.form)
        cross = solver.split_weight(cross)
        leading = solver.initialize_factors(solver.split_weight(weight), shape.rank)
        factors = solver.solve_last_factor(cross, leading)
        for _ in range(iteration_count):
            factors = solver.solve_last_factor(cross, solver.refine_factors(cross, factors))
        weight = solver.join_weight(solver.multiply_factors(factors))
    return factors, target_mean - patch_mean @ weight.mT


def _balance_norms(factors: list[Tensor]) -> list[Tensor]:
    """Rescale to equal norms with the same product, which helps training and rounding."""
    *leading, last = factors
    if not leading:
        return factors
    last = last.reshape(*last.shape[:2], leading[0].shape[1], -1)
    norms = [factor.norm(dim=2).clamp_min(1e-30) for factor in leading]
    last_norm = last.norm(dim=(1, 3)).clamp_min(1e-30)
    mean_norm = torch.stack([*norms, last_norm]).log().mean(0).exp()
    scaled = [f * (mean_norm / norm)[..., None] for f, norm in zip(leading, norms, strict=True)]
    return [*scaled, last * (mean_norm / last_norm)[:, None, :, None]]
