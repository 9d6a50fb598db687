"""Selecting channel counts and ranks by each layer's measured latency."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from thesis_lib.pruning.allocation import count_layer_macs, list_shape_errors
from thesis_lib.pruning.budget import BudgetPruner
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.channel_groups import ChannelGroup
from thesis_lib.pruning.forms import (
    UNFACTORIZED,
    Plan,
    Shape,
    build_layer,
    copy_for_evaluation,
    get_shape,
)
from thesis_lib.pruning.layers import Layer
from thesis_lib.pruning.runtimes import Runtime
from thesis_lib.pruning.timing import measure_min_duration

CHANNEL_COUNTS = [1, 2, 4, 8, 16, 24, 32, 48, *(n * 2**k for k in range(8) for n in (64, 80, 96))]
MAX_PREDICTED_ERROR = 0.1  # of the plan returned when the target is unreachable
MAX_EXCESS = 1.03  # a plan that exceeds its target by more is relaxed
MAX_RELAXATIONS = 16
TRIAL_TOLERANCE = 0.015


class Trial(NamedTuple):
    speedup: float
    error: float  # predicted, relative to the output variance
    plan: Plan


@dataclass
class LatencySearch:
    """Minimizes error + Lagrange multiplier x latency, and bisects on the multiplier."""

    model: nn.Module  # the unpruned model, in its original dtype
    base_plan: Plan  # folding and memory layout
    pruner: BudgetPruner
    runtime: Runtime
    _latencies: dict[Any, float] = field(default_factory=dict)
    _speedups: dict[Any, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.analysis = self.pruner.analysis
        self.candidates = self.pruner.candidates
        self._reference = next(self.model.parameters())  # supplies the device and dtype
        layers = self.analysis.layers
        self._original_shapes = {name: get_shape(layer.module) for name, layer in layers.items()}

    def find_plan(self, target_speedup: float) -> Trial:
        """The lowest-error plan that reaches `target_speedup`.

        If there is none, the fastest plan within `MAX_PREDICTED_ERROR`.
        """
        trials = [self._run_trial(self._original_shapes, target_speedup)]
        if trials[0].speedup >= target_speedup:
            trials[0] = self._run_trial(self._original_shapes, None)
        if trials[0].speedup >= target_speedup:
            return trials[0]
        latency = self._sum_layer_latencies(self._original_shapes)
        unit_multiplier = MAX_PREDICTED_ERROR * self.pruner.output_variance / latency
        # Channel removal and factorization have overlapping savings, so vary their ratio.
        for channel_weight in show_progress((0.0, 0.25, 1.0), "Timing candidates"):
            low, high = -12.0, 8.0
            for _ in range(8):
                middle = (low + high) / 2
                shapes = self._select_shapes(np.exp(middle) * unit_multiplier, channel_weight)
                trials.append(self._run_trial(shapes, target_speedup))
                if trials[-1].speedup >= target_speedup:
                    high = middle
                else:
                    low = middle
        for index, trial in sorted(enumerate(trials), key=lambda item: item[1].error):
            if trial.speedup >= target_speedup:  # the best of many timings may be an outlier
                trials[index] = self._run_trial(trial.plan.shapes, None)
                if trials[index].speedup >= target_speedup:
                    return self._relax_trial(trials[index], target_speedup)
        accurate_trials = [trial for trial in trials if trial.error <= MAX_PREDICTED_ERROR]
        return max(accurate_trials or trials[:1], key=lambda trial: trial.speedup)

    @property
    def max_speedup(self) -> float:
        return max(self._speedups.values())

    def _select_shapes(self, multiplier: float, channel_weight: float) -> dict[str, Shape]:
        shapes = dict(self._original_shapes)
        if channel_weight:
            for group in self.pruner.channel_orders:
                shapes |= self._select_width(group, shapes, multiplier * channel_weight)
        for layer in self.analysis.layers.values():
            self._select_form(layer, shapes, multiplier)
        return shapes

    def _run_trial(self, shapes: dict[str, Shape], threshold: float | None) -> Trial:
        """Time a plan until it is clearly above or below `threshold`. None repeats it in full."""
        changed = {n: shapes[n] for n, s in self._original_shapes.items() if shapes.get(n, s) != s}
        plan = replace(self.base_plan, shapes=self.base_plan.shapes | changed)
        key = tuple(changed.items())
        if threshold is None or key not in self._speedups:
            timer = self.runtime.make_timer(pruned=copy_for_evaluation(self.model, plan))
            self._speedups[key] = timer.measure_speedup(
                "original", "pruned", tolerance=TRIAL_TOLERANCE, threshold=threshold
            )
        return Trial(self._speedups[key], self.pruner.predict_total_error(changed), plan)

    def _relax_trial(self, trial: Trial, target_speedup: float) -> Trial:
        """Spend excess speed on accuracy. One step of the multiplier can change several layers."""
        rejected: list[dict[str, Shape]] = []
        for _ in range(MAX_RELAXATIONS):
            excess = trial.speedup / target_speedup
            if excess <= MAX_EXCESS:
                break
            shapes = {n: trial.plan.shapes.get(n, s) for n, s in self._original_shapes.items()}
            changes = [c for c in self._list_relaxations(shapes) if c not in rejected]
            errors = [self.pruner.predict_total_error(shapes | change) for change in changes]
            # Layer timings rule out the changes that cost far more than the excess.
            max_latency = self._sum_layer_latencies(shapes) * excess**1.5
            for index in np.argsort(errors):
                if self._sum_layer_latencies(shapes | changes[index]) <= max_latency:
                    break
            else:
                break
            relaxed = self._run_trial(shapes | changes[index], target_speedup)
            if relaxed.speedup >= target_speedup:
                trial = relaxed
            else:
                rejected.append(changes[index])
        return trial

    def _sum_layer_latencies(self, shapes: dict[str, Shape]) -> float:
        layers = self.analysis.layers.items()
        return sum(self._measure_layer_latency(layer, shapes[name]) for name, layer in layers)

    def _list_relaxations(self, shapes: dict[str, Shape]) -> Iterator[dict[str, Shape]]:
        """The changes that raise one rank or one channel count, or undo one factorization."""
        for name, layer in self.analysis.layers.items():
            shape = shapes[name]
            if shape.form != UNFACTORIZED:
                unfactorized = Shape(shape.inputs, shape.outputs)
                yield {name: unfactorized}
                valid_shapes = list_shape_errors(layer, self.candidates[name], unfactorized)
                for rank in _list_next_counts(shape.rank):
                    if replace(shape, rank=rank) in valid_shapes:
                        yield {name: replace(shape, rank=rank)}
        for group in self.pruner.channel_orders:
            width = shapes[group.producers[0]].outputs
            for new_width in {min(w, group.size) for w in _list_next_counts(width)} - {width}:
                yield self._resize_group(group, shapes, new_width)

    def _resize_group(
        self, group: ChannelGroup, shapes: dict[str, Shape], width: int
    ) -> dict[str, Shape]:
        """The shapes of the layers of `group`, when it has `width` channels."""
        layers = self.analysis.layers
        return {n: layers[n].get_shape({group: width}, shapes[n]) for n in group.layer_names}

    def _select_width(
        self, group: ChannelGroup, shapes: dict[str, Shape], multiplier: float
    ) -> dict[str, Shape]:
        def compute_cost(width: int) -> float:
            resized = self._resize_group(group, shapes, width).items()
            layers = self.analysis.layers
            return multiplier * sum(self._measure_layer_latency(layers[n], s) for n, s in resized)

        consumer_errors: Any = [self.candidates[name].channel_errors for name in group.consumers]
        errors = np.sum(consumer_errors, axis=0)
        widths = [width for width in [*CHANNEL_COUNTS, group.size] if width <= group.size]
        best_width = _minimize_objective({w: errors[w] for w in widths}, compute_cost)
        return self._resize_group(group, shapes, best_width)

    def _select_form(self, layer: Layer, shapes: dict[str, Shape], multiplier: float) -> None:
        """Set the form and rank of `layer` in `shapes`."""

        def compute_cost(shape: Shape) -> float:
            return multiplier * self._measure_layer_latency(layer, shape)

        unfactorized = shapes[layer.name]
        max_cost = compute_cost(unfactorized)
        max_macs = count_layer_macs(layer, unfactorized)
        all_errors = list_shape_errors(layer, self.candidates[layer.name], unfactorized)
        errors = {
            shape: error
            for shape, error in all_errors.items()
            if shape.form == UNFACTORIZED or (shape.rank in CHANNEL_COUNTS and error < max_cost)
            if count_layer_macs(layer, shape) <= max_macs
        }
        shapes[layer.name] = _minimize_objective(errors, compute_cost)

    def _measure_layer_latency(self, layer: Layer, shape: Shape) -> float:
        """Seconds for one layer with its activations and pooling, cached by configuration."""
        key = repr(layer.module), layer.input_size, len(layer.intermediate_ops), shape
        if key not in self._latencies:
            module = build_layer(layer.module, shape).to(self._reference.dtype)
            size = list(layer.input_size)
            size[layer.channel_axis] = shape.inputs
            size[0] = max(1, size[0] * len(self.runtime.batch) // self.analysis.traced_batch_size)
            inputs = self._reference.new_ones(size)
            if self.base_plan.channels_last and isinstance(layer.module, nn.Conv2d):
                inputs = inputs.contiguous(memory_format=torch.channels_last)
                module.to(memory_format=torch.channels_last)

            def run_layer() -> Tensor:
                features = module(inputs)
                for operation in layer.intermediate_ops:
                    features = operation(features)
                return features

            self._latencies[key] = measure_min_duration(run_layer, inputs.device)
        return self._latencies[key]


def _list_next_counts(count: int) -> set[int]:
    """The next round count, and smaller steps."""
    steps = (4,) if count >= 32 else (1, 4)
    return {next((n for n in CHANNEL_COUNTS if n > count), count + 4), *(count + s for s in steps)}


def _minimize_objective(errors: dict[Any, float], compute_cost: Callable[[Any], float]) -> Any:
    """The key with the least error + cost. Keys whose error alone is too large are not timed."""
    best_key = None
    best_objective = np.inf
    for key in sorted(errors, key=errors.__getitem__):
        if errors[key] >= best_objective:
            break
        objective = errors[key] + compute_cost(key)
        if objective < best_objective:
            best_key = key
            best_objective = objective
    return best_key
