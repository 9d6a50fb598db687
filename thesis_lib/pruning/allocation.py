"""Allocating a budget of multiply-adds or parameters across layers."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thesis_lib.pruning.candidates import Candidates
from thesis_lib.pruning.channel_groups import ChannelGroup
from thesis_lib.pruning.forms import (
    DEPTHWISE,
    FIRST_AXES,
    UNFACTORIZED,
    Shape,
    compute_full_rank,
    count_groups,
    count_second_taps,
    get_kernel_size,
    get_shape,
)
from thesis_lib.pruning.layers import Layer

WIDTH_COUNT = 24  # the sizes to consider for each channel group
MAX_ROUNDS = 10


def count_factor_weights(layer: Layer, shape: Shape) -> tuple[int, int]:
    """The weight counts of the first factor and of the remaining factors."""
    kernel = get_kernel_size(layer.module)
    if shape.form == UNFACTORIZED:
        return 0, shape.inputs * shape.outputs * math.prod(kernel) // count_groups(
            layer.module, shape.outputs
        )
    if shape.form == DEPTHWISE:
        return shape.rank * shape.inputs, shape.rank * (math.prod(kernel) + shape.outputs)
    taps = count_second_taps(kernel, shape.form)
    return shape.rank * shape.inputs * math.prod(kernel) // taps, shape.rank * shape.outputs * taps


def count_layer_parameters(layer: Layer, shape: Shape) -> int:
    """Every layer whose shape changes gets a bias. The fields of `shape` may be arrays."""
    original = get_shape(layer.module)
    is_resized = (shape.inputs != original.inputs) | (shape.outputs != original.outputs)
    has_bias = is_resized | (shape.form != UNFACTORIZED or layer.module.bias is not None)
    return sum(count_factor_weights(layer, shape)) + has_bias * shape.outputs


def count_layer_macs(layer: Layer, shape: Shape) -> int:
    """Multiply-adds for the traced batch."""
    first_weights, other_weights = count_factor_weights(layer, shape)
    positions = first_positions = layer.output_size.numel() // len(layer.module.weight)
    if shape.form != UNFACTORIZED and hasattr(layer.module, "kernel_size"):
        first_axes = FIRST_AXES.get(shape.form, (False, False))
        for axis, is_spanned in zip((-2, -1), first_axes, strict=True):
            if not is_spanned:  # the first factor preserves the input size along this axis
                first_positions //= layer.output_size[axis]
                first_positions *= layer.input_size[axis]
    return first_weights * first_positions + other_weights * positions


def list_shape_errors(
    layer: Layer, candidates: Candidates, unfactorized: Shape, step: int = 1
) -> dict[Shape, float]:
    """The predicted error of `unfactorized` (first) and of each of its factorizations."""
    shape_errors = {unfactorized: 0.0}
    for form, errors in candidates.errors.items():
        full_rank = compute_full_rank(layer.module, replace(unfactorized, form=form))
        for rank in range(step, min(full_rank + 1, len(errors)), step):
            shape_errors[replace(unfactorized, form=form, rank=rank)] = errors[rank]
    return shape_errors


class Allocator:
    """Selects channel counts, forms and ranks for a budget of `count_cost`.

    Ranks and channel counts are multiples of `step`.
    """

    def __init__(
        self,
        layers: dict[str, Layer],
        candidates: dict[str, Candidates],
        groups: Iterable[ChannelGroup],
        count_cost: Callable[[Layer, Shape], Any],
        step: int = 1,
    ) -> None:
        self.layers = layers
        self.candidates = candidates
        self.count_cost = count_cost
        self.step = step
        self.original_shapes = {name: get_shape(layer.module) for name, layer in layers.items()}
        self.original_cost = sum(count_cost(layers[n], s) for n, s in self.original_shapes.items())
        self.widths = {group: self._list_widths(group.size) for group in groups}
        self.tables = {layer: self._tabulate_options(layer) for layer in layers.values()}
        self.min_cost = sum(costs.min() for _, costs in self.tables.values())

    def select_shapes(self, budget: float) -> dict[str, Shape]:
        """The shapes that change: first the channel counts, and then the ranks that suit them."""
        multiplier = bisect_multiplier(lambda m: self._select_widths(m)[1] <= budget)
        widths, _ = self._select_widths(multiplier)
        options = [self._list_options(self.layers[name], shape) for name, shape in widths.items()]
        shapes, errors, costs = zip(*options, strict=True)
        indices = allocate_budget(errors, costs, budget)
        selected = {name: s[index] for name, s, index in zip(widths, shapes, indices, strict=True)}
        return {n: selected[n] for n, shape in self.original_shapes.items() if selected[n] != shape}

    def _list_options(
        self, layer: Layer, unfactorized: Shape
    ) -> tuple[list[Shape], np.ndarray, np.ndarray]:
        """The shapes with these channel counts, their errors and their costs."""
        errors = list_shape_errors(layer, self.candidates[layer.name], unfactorized, self.step)
        costs = [self.count_cost(layer, shape) for shape in errors]
        return list(errors), np.array(list(errors.values())), np.array(costs, float)

    def _list_widths(self, size: int) -> np.ndarray:
        """In ascending order, ending with `size`."""
        step = max(self.step, 8 if size >= 128 else 1)
        widths = np.linspace(0, size, WIDTH_COUNT, endpoint=False) // step * step
        return np.append(np.unique(widths.astype(int))[1:], size)

    def _tabulate_options(self, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """Errors and costs, as arrays of input widths x output widths x forms and ranks."""
        candidates, widths = self.candidates[layer.name], layer.get_shape(self.widths)
        grid: Any = np.reshape(widths.inputs, (-1, 1, 1)), np.reshape(widths.outputs, (-1, 1))
        shape: Any = Shape(*grid)
        errors, costs = [np.zeros(1)], [self.count_cost(layer, shape)]
        for form, form_errors in candidates.errors.items():
            ranks = np.arange(self.step, len(form_errors), self.step)
            ranks = ranks[:: 1 + len(ranks) // 64]
            errors.append(form_errors[ranks])
            costs.append(self.count_cost(layer, replace(shape, form=form, rank=ranks)))
        by_width = candidates.channel_errors
        channel_errors = 0 if by_width is None else by_width[shape.inputs]
        return np.concatenate(errors) + channel_errors, np.dstack(costs)

    def _select_widths(self, multiplier: float) -> tuple[dict[str, Shape], float]:
        """Minimize error + `multiplier` x cost over one group at a time. Also return the cost."""
        totals = {
            layer: errors + multiplier * costs for layer, (errors, costs) in self.tables.items()
        }
        objectives = {layer: total.min(2) for layer, total in totals.items()}
        indices: dict[Any, Any] = dict.fromkeys(self.widths, -1)  # into each group's widths

        def get_indices(layer: Layer) -> tuple[Any, Any]:
            return indices.get(layer.input_group, -1), indices.get(layer.output_group, -1)

        for _ in range(MAX_ROUNDS):
            previous_indices = dict(indices)
            for group, widths in self.widths.items():
                indices[group] = np.arange(len(widths))
                layers = [self.layers[name] for name in group.layer_names]
                indices[group] = np.argmin(sum(objectives[x][get_indices(x)] for x in layers))
            if indices == previous_indices:
                break
        cost = 0.0
        for layer, (_, costs) in self.tables.items():
            cost += costs[get_indices(layer)][totals[layer][get_indices(layer)].argmin()]
        sizes = {group: int(widths[indices[group]]) for group, widths in self.widths.items()}
        return {name: layer.get_shape(sizes) for name, layer in self.layers.items()}, cost


def bisect_multiplier(is_feasible: Callable[[float], bool]) -> float:
    """The smallest Lagrange multiplier that `is_feasible`."""
    low, high = -200.0, 200.0
    for _ in range(40):
        middle = (low + high) / 2
        if is_feasible(math.exp(middle)):
            high = middle
        else:
            low = middle
    return math.exp(high)


def allocate_budget(
    errors: Sequence[np.ndarray], costs: Sequence[np.ndarray], budget: float
) -> list[int]:
    """One option index per layer that approximately minimizes total error within `budget`.

    Each layer independently minimizes error + Lagrange multiplier x cost, and bisection finds the
    smallest feasible multiplier. The remaining budget is then spent greedily.
    """
    layers = list(zip(errors, costs, strict=True))

    def select_options(multiplier: float) -> list[int]:
        return [int(np.argmin(error + multiplier * cost)) for error, cost in layers]

    def compute_remaining_budget(indices: list[int]) -> float:
        return budget - sum(cost[index] for cost, index in zip(costs, indices, strict=True))

    multiplier = bisect_multiplier(lambda m: compute_remaining_budget(select_options(m)) >= 0)
    indices = select_options(multiplier)
    while True:
        remaining_budget = compute_remaining_budget(indices)
        reductions = [
            np.where(cost <= cost[index] + remaining_budget, error[index] - error, 0)
            for (error, cost), index in zip(layers, indices, strict=True)
        ]
        best_layer = int(np.argmax([reduction.max() for reduction in reductions]))
        if reductions[best_layer].max() <= 0:
            return indices
        indices[best_layer] = int(reductions[best_layer].argmax())
