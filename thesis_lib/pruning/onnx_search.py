"""Selecting a plan for a target speedup in ONNX Runtime.

That runtime fuses layers and keeps its own memory layout between them, so a layer's time alone
says little. Plans come from a cost model instead, and whole networks are timed to calibrate it.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from thesis_lib.pruning.allocation import Allocator, count_layer_macs, count_layer_parameters
from thesis_lib.pruning.budget import BudgetPruner
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.forms import Plan, Shape, copy_for_evaluation, count_groups
from thesis_lib.pruning.latency_search import MAX_EXCESS, MAX_PREDICTED_ERROR, Trial
from thesis_lib.pruning.layers import Layer
from thesis_lib.pruning.runtimes import Runtime

CHANNEL_STEP = 16  # its convolution kernels process channels in blocks of 8 or 16
# Memory traffic, in units of one multiply-add.
ACTIVATION_COST = 16
WEIGHT_COST = 8
MAX_TRIALS = 5
TRIAL_TOLERANCE = 0.01


class OnnxSearch:
    """Finds the fraction of the modelled cost that gives the target, by the secant method."""

    def __init__(
        self, model: nn.Module, base_plan: Plan, pruner: BudgetPruner, runtime: Runtime
    ) -> None:
        self.model = model
        self.base_plan = base_plan
        self.pruner = pruner
        self.runtime = runtime
        layers = pruner.analysis.layers
        self.allocator = Allocator(
            layers, pruner.candidates, pruner.channel_orders, self._count_cost, CHANNEL_STEP
        )
        self.trials = {1.0: Trial(1.0, 0.0, base_plan)}  # by fraction of the cost

    @property
    def max_speedup(self) -> float:
        return max(trial.speedup for trial in self.trials.values())

    def find_plan(self, target_speedup: float) -> Trial:
        """As `LatencySearch.find_plan`."""
        min_fraction = self.allocator.min_cost / self.allocator.original_cost
        for _ in show_progress(range(MAX_TRIALS), "Timing candidates"):
            if any(1 <= t.speedup / target_speedup <= MAX_EXCESS for t in self.trials.values()):
                break
            fraction = self._estimate_fraction(target_speedup * MAX_EXCESS**0.5)
            fraction = float(np.clip(fraction, min_fraction, 1))
            if fraction in self.trials:
                break
            self.trials[fraction] = self._run_trial(fraction)
        trials = self.trials.values()
        if fast_trials := [trial for trial in trials if trial.speedup >= target_speedup]:
            return min(fast_trials, key=lambda trial: trial.error)
        accurate_trials = [trial for trial in trials if trial.error <= MAX_PREDICTED_ERROR]
        return max(accurate_trials, key=lambda trial: trial.speedup)

    def _estimate_fraction(self, speedup: float) -> float:
        """Interpolate latency between the trials on either side of `speedup`, or extrapolate."""
        latencies = {fraction: 1 / trial.speedup for fraction, trial in self.trials.items()}
        fast = max((f for f, latency in latencies.items() if latency < 1 / speedup), default=0)
        slow = min((f for f in latencies if f > fast), default=1.0)
        other = fast or 1.0
        slope = 1.0 if other == slow else (latencies[slow] - latencies[other]) / (slow - other)
        return slow - (latencies[slow] - 1 / speedup) / max(slope, 0.25)

    def _run_trial(self, fraction: float) -> Trial:
        shapes = self.allocator.select_shapes(fraction * self.allocator.original_cost)
        plan = replace(self.base_plan, shapes=self.base_plan.shapes | shapes)
        for trial in self.trials.values():
            if trial.plan == plan:
                return trial
        candidate = copy_for_evaluation(self.model, plan)
        generator = torch.Generator().manual_seed(0)
        for name in plan.shapes:  # the exporter would merge or remove tensors of zeros
            for weight in candidate.get_submodule(name).parameters():
                values = torch.randn(weight.shape, generator=generator)
                weight.copy_(values / (2 * weight[0].numel() ** 0.5))
        timer = self.runtime.make_timer(pruned=candidate)
        speedup = timer.measure_speedup("original", "pruned", tolerance=TRIAL_TOLERANCE)
        return Trial(speedup, self.pruner.predict_total_error(shapes), plan)

    def _count_cost(self, layer: Layer, shape: Shape) -> float:
        """The modelled time for one image."""
        positions = layer.output_size.numel() // len(layer.module.weight)
        activations = positions * (
            shape.outputs + shape.rank * count_groups(layer.module, shape.outputs)
        )
        cost = count_layer_macs(layer, shape) + ACTIVATION_COST * activations
        weight_cost = WEIGHT_COST * count_layer_parameters(layer, shape) / len(self.runtime.batch)
        return cost / self.pruner.analysis.traced_batch_size + weight_cost
