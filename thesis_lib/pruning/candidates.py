"""The predicted model output error for each form, rank and channel count of a layer."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from torch import Tensor

from thesis_lib.pruning.covariance import add_ridge, compute_ridge, to_float64
from thesis_lib.pruning.depthwise import DepthwiseSolver
from thesis_lib.pruning.factors import TwoFactorSolver, compute_output_directions
from thesis_lib.pruning.forms import (
    DEPTHWISE,
    FIRST_AXES,
    count_second_taps,
    get_kernel_size,
    get_weight_matrix,
)
from thesis_lib.pruning.layers import Layer
from thesis_lib.pruning.sensitivity import Sensitivity, is_wide

TYPICAL_COST = 0.6  # the fraction of a layer's cost that the checked candidates keep


class Perturbation(NamedTuple):
    """What one candidate subtracts from a layer's parameters, and its predicted error."""

    weight: Tensor
    bias: Tensor
    error: float


@dataclass
class Candidates:
    """Errors are indexed by rank, or by the number of input channels retained."""

    errors: dict[str, np.ndarray] = field(default_factory=dict)
    channel_errors: np.ndarray | None = None
    directions: tuple[Tensor, Tensor] | None = None  # a wide layer's encoder and decoder
    # A typical candidate of each kind, "rank" and "channels", for checking the predicted errors.
    perturbations: dict[str, Perturbation] = field(default_factory=dict)

    def scale_errors(self, kind: str, factor: float) -> None:
        if kind == "rank":
            self.errors = {form: factor * errors for form, errors in self.errors.items()}
        elif self.channel_errors is not None:
            self.channel_errors = factor * self.channel_errors


def make_perturbation(
    layer: Layer, change: Tensor, mean_change: Tensor, error: float
) -> Perturbation:
    """The bias absorbs the mean of the change in the outputs."""
    weight = layer.module.weight
    return Perturbation(
        change.to(weight).reshape(weight.shape), -mean_change.to(weight).flatten(), error
    )


def compute_candidates(
    layer: Layer, sensitivity: Sensitivity, forms: tuple[str, ...]
) -> Candidates:
    weight = to_float64(get_weight_matrix(layer.module))
    kernel = get_kernel_size(layer.module)
    covariance = sensitivity.covariance
    g = sensitivity.metric
    mean = sensitivity.activation.mean[..., None]
    candidates = Candidates()

    if is_wide(layer):
        gram = weight @ weight.mT  # the output covariance for whitened inputs
        scale = gram.diagonal(dim1=1, dim2=2).mean() + 1e-100
        ridge = compute_ridge(covariance, sensitivity.activation.count)
        output_covariance = covariance + ridge * gram / scale
        bias = layer.module.bias
        output_mean = mean if bias is None else mean - to_float64(bias).view(mean.shape)
    else:
        p = add_ridge(covariance, sensitivity.activation.count)
        output_covariance, output_mean = weight @ p @ weight.mT, weight @ mean
    output_errors, encoder, decoder = compute_output_directions(output_covariance, g)
    rank = int(TYPICAL_COST * weight[0].numel() / sum(weight.shape[1:]))
    removed = [x - decoder[..., :rank] @ (encoder[:, :rank] @ x) for x in (weight, output_mean)]
    candidates.perturbations["rank"] = make_perturbation(
        layer, removed[0], removed[1], float(output_errors[rank])
    )
    if is_wide(layer):
        candidates.errors["outputs"] = output_errors.cpu().numpy()
        candidates.directions = encoder, decoder
        return candidates

    if DEPTHWISE in forms and len(weight) == 1 and kernel != (1, 1):
        depthwise_solver = DepthwiseSolver(p, g, kernel)
        candidates.errors[DEPTHWISE] = _estimate_depthwise_errors(depthwise_solver, weight)
    # Forms coincide along a kernel axis of size 1. Evaluate one of each equivalent set.
    distinct_forms = {}
    for form, (spans_height, spans_width) in FIRST_AXES.items():
        if form in forms:
            distinct_forms[spans_height or kernel[0] == 1, spans_width or kernel[1] == 1] = form
    for form in distinct_forms.values():
        if count_second_taps(kernel, form) == 1:
            candidates.errors["outputs"] = output_errors.cpu().numpy()
        else:
            solver = TwoFactorSolver(p, g, kernel, form)
            split = solver.split_weight(weight)
            _, outputs, first_size, second_size = split.shape
            # Above this rank, the factors have more weights than the layer.
            weights_per_rank = first_size + outputs * second_size
            max_rank = max(1, outputs * first_size * second_size // weights_per_rank)
            (a,) = solver.initialize_factors(split, max_rank)
            candidates.errors[form] = solver.compute_rank_errors(split, a).cpu().numpy()
    return candidates


def _estimate_depthwise_errors(solver: DepthwiseSolver, weight: Tensor) -> np.ndarray:
    """Interpolate between short fits at three ranks, up to the unfactorized layer's cost."""
    split = solver.split_weight(weight)
    _, outputs, channels, taps = split.shape
    max_rank = max(1, split.numel() // (outputs + channels + taps))
    ranks = sorted({max(1, round(max_rank * fraction)) for fraction in (0.08, 0.25, 0.6)})
    errors = [float(solver.compute_error(split))]  # at rank 0
    cross = solver.multiply_by_p(split)
    for rank in ranks:
        leading = solver.initialize_factors(split, rank, sweep_count=15)
        factors = solver.solve_last_factor(cross, leading)
        errors.append(float(solver.compute_error(split - solver.multiply_factors(factors))))
    # The log error is almost linear in the square root of the rank.
    spline = make_interp_spline(np.sqrt([0, *ranks]), np.log(np.array(errors) + 1e-300), k=1)
    return np.exp(spline(np.sqrt(np.arange(max_rank + 1))))
