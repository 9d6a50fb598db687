"""Pruning to a target speedup: select the memory layout, fold, search, refit and measure."""

import math
from dataclasses import replace

from torch import nn

from thesis_lib.pruning.accuracy import ValidationData
from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.budget import BudgetPruner, Fit
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.forms import (
    Plan,
    apply_plan,
    copy_for_evaluation,
    get_shape,
    get_weight_matrix,
    set_factor_weights,
    transfer_weights,
)
from thesis_lib.pruning.latency_search import MAX_PREDICTED_ERROR, LatencySearch
from thesis_lib.pruning.layers import ModelAnalysis, analyze_model
from thesis_lib.pruning.norms import compute_scale_and_shift
from thesis_lib.pruning.onnx_search import OnnxSearch
from thesis_lib.pruning.preparation import PreparedModel
from thesis_lib.pruning.refit import PruningOptions
from thesis_lib.pruning.runtimes import Runtime
from thesis_lib.pruning.timing import PairedTimer

MAX_ATTEMPTS = 4
MAX_CORRECTION = 1.15  # per attempt, so that one bad timing cannot cause much more pruning
TIMING_MARGIN = 1.035  # the search aims this far above the target, to allow for noise
ACCEPTED_RANGE = (1.01, 1.08)  # of the confirmed speedup, relative to the target
CONFIRMATION_TOLERANCE = 0.007
MAX_ACCURACY_TRIALS = 8
TARGET_GROWTH = 1.5


class SpeedupPruner:
    """Fits the working model, and times the results in the original model's dtype."""

    def __init__(self, prepared: PreparedModel, options: PruningOptions, runtime: Runtime) -> None:
        self.model = prepared.model
        self.working_model = prepared.working_model
        self.runtime = runtime
        analysis, images = prepared.analysis, prepared.sample
        self.folded, plan = fold_batch_norms(self.working_model, analysis)
        channels_last = not runtime.is_onnx and prefers_channels_last(self.model, runtime.batch)
        self.base_plan = replace(plan, channels_last=channels_last)
        folded_analysis = analyze_model(self.folded, images)
        for name in folded_analysis.layers.keys() - analysis.layers.keys():
            folded_analysis.skip_layer(name, analysis.skipped_layers[name])
        self.pruner = BudgetPruner(self.folded, folded_analysis, images, prepared.metric, options)
        for name in analysis.layers.keys() - folded_analysis.layers.keys():
            analysis.skip_layer(name, folded_analysis.skipped_layers[name])
        search_type = OnnxSearch if runtime.is_onnx else LatencySearch
        self.search = search_type(self.model, self.base_plan, self.pruner, runtime)

    def find_fastest(self, validation: ValidationData, max_accuracy_drop: float) -> Fit:
        """Raise the target until accuracy drops too far, and then bisect."""
        best_fit = self.pruner.fit_plan(self.base_plan)  # layout and folding lose nothing
        trial = self.search.find_plan(1)  # a pruned plan, if the base plan is timed below 1
        low, high = trial.speedup if trial.plan == self.base_plan else 1, math.inf
        for _ in show_progress(range(MAX_ACCURACY_TRIALS), "Searching for the fastest model"):
            target = low * TARGET_GROWTH if high == math.inf else math.sqrt(low * high)
            trial = self.search.find_plan(target)
            fit = self.pruner.fit_plan(trial.plan) if trial.speedup >= target else None
            if fit and validation.measure_drop(fit.model) <= max_accuracy_drop + 1e-9:
                low, best_fit = trial.speedup, fit
            else:
                high = target
            if high < low * ACCEPTED_RANGE[1]:
                break
        return self._require_faster(replace(best_fit, speedups=self._measure_stages(best_fit)))

    def fit_budget(self, target_speedup: float) -> Fit:
        """Search and refit, without confirming the speedup."""
        return self.pruner.fit_plan(self.search.find_plan(target_speedup * TIMING_MARGIN).plan)

    def reach_speedup(self, target_speedup: float) -> Fit:
        """Search, refit and confirm, until the measured speedup is just above the target."""
        low, high = (target_speedup * factor for factor in ACCEPTED_RANGE)
        search_target = target_speedup * TIMING_MARGIN
        fits: list[Fit] = []
        plans = []
        for _ in range(MAX_ATTEMPTS):
            trial = self.search.find_plan(search_target)
            is_reached = trial.speedup >= search_target
            if trial.plan in plans:
                break
            plans.append(trial.plan)
            fit = self.pruner.fit_plan(trial.plan)
            fits.append(replace(fit, speedups=self._measure_stages(fit)))
            speedup = fits[-1].speedups["total"]
            if low <= speedup <= high or not is_reached:
                break
            # The search selects the best of many short timings, and times zero weights.
            # After an overshoot, the next slower plan may lie inside the margin.
            margin = 1 if speedup > high else TIMING_MARGIN
            corrected_target = target_speedup * margin * trial.speedup / speedup
            search_target = min(corrected_target, MAX_CORRECTION * search_target)
        if fast_fits := [fit for fit in fits if fit.speedups["total"] >= target_speedup]:
            middle = (low + high) / 2
            return min(fast_fits, key=lambda fit: abs(fit.speedups["total"] - middle))

        fit = self._require_faster(fits[-1])
        if fit.speedups["total"] >= target_speedup:
            return fit
        reason = "Timings varied too much to confirm more; retry on an idle machine."
        if not is_reached:
            reason = (
                f"The fastest plan tried gives {self.search.max_speedup:.2f} with no error limit. "
                "The remaining latency is call overhead, memory traffic and unprunable operations. "
                f"Returning the fastest plan with predicted error at most {MAX_PREDICTED_ERROR}."
            )
        warning = (
            f"Measured speedup {fit.speedups['total']:.2f} is below speedup={target_speedup:g} at "
            f"{self.runtime.description}. {reason}"
        )
        return replace(fit, warning=warning)

    def _require_faster(self, fit: Fit) -> Fit:
        """`fit`, or the unpruned model if that is as fast."""
        if fit.speedups["total"] > 1:
            return fit
        return Fit(self.working_model, Plan(), {}, dict.fromkeys(fit.speedups, 1.0))

    def _measure_stages(self, fit: Fit) -> dict[str, float]:
        stages = {"pruning": transfer_weights(fit.model, self.model, fit.plan)}
        if not self.runtime.is_onnx:  # which selects the layout and folds the original too
            layout_plan = Plan(channels_last=self.base_plan.channels_last)
            stages["layout"] = apply_plan(self.model, layout_plan)
            stages["folding"] = transfer_weights(self.folded, self.model, self.base_plan)
        for stage in stages.values():
            stage.eval()
        timer = self.runtime.make_timer(**stages)
        total = timer.measure_speedup("original", "pruning", tolerance=CONFIRMATION_TOLERANCE)
        layout = folding = 1.0
        if not self.runtime.is_onnx:
            layout = timer.get_speedup("original", "layout")
            folding = timer.get_speedup("layout", "folding")
        pruning = total / (layout * folding)
        return {"layout": layout, "folding": folding, "pruning": pruning, "total": total}


def fold_batch_norms(model: nn.Module, analysis: ModelAnalysis) -> tuple[nn.Module, Plan]:
    """An equivalent model with each batch normalization folded into the preceding layer."""
    layers = [layer for layer in analysis.layers.values() if layer.norm_name]
    norm_names = tuple(str(layer.norm_name) for layer in layers)
    plan = Plan({layer.name: get_shape(layer.module) for layer in layers}, norm_names)
    folded = apply_plan(model, plan)
    for layer, norm_name in zip(layers, norm_names, strict=True):
        scale, bias = compute_scale_and_shift(model.get_submodule(norm_name))
        if layer.module.bias is not None:
            bias = bias + scale * layer.module.bias
        weight = get_weight_matrix(layer.module)
        weight = weight * scale.view(len(weight), -1, 1)
        set_factor_weights(folded.get_submodule(layer.name), [weight], bias)
    return folded, plan


def prefers_channels_last(model: nn.Module, batch: Batch) -> bool:
    weights = [module.weight for module in model.modules() if isinstance(module, nn.Conv2d)]
    if not weights:
        return False
    calls = {
        "default": batch.bind_model(copy_for_evaluation(model)),
        "channels_last": batch.bind_model(copy_for_evaluation(model, Plan(channels_last=True))),
    }
    timer = PairedTimer(calls, weights[0].device)
    try:
        speedup = timer.measure_speedup("default", "channels_last", tolerance=0.02, threshold=1)
    except RuntimeError:  # `.view` on feature maps needs the default layout
        return False
    return speedup > 1 or not all(weight.is_contiguous() for weight in weights)
