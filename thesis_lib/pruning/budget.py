"""Pruning to a budget: measure sensitivities, list candidates, allocate, refit."""

from dataclasses import dataclass, field, replace

from torch import nn

from thesis_lib.pruning.allocation import Allocator, count_layer_macs, count_layer_parameters
from thesis_lib.pruning.batches import FORWARD_ERRORS, Batch
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.candidates import compute_candidates
from thesis_lib.pruning.channel_groups import ChannelGroup
from thesis_lib.pruning.channel_order import order_channels
from thesis_lib.pruning.cross_validation import correct_errors
from thesis_lib.pruning.forms import (
    UNFACTORIZED,
    Plan,
    Shape,
    apply_plan,
    get_shape,
    get_weight_matrix,
)
from thesis_lib.pruning.layers import ModelAnalysis
from thesis_lib.pruning.outputs import OutputMetric
from thesis_lib.pruning.refit import LayerFitter, PruningOptions
from thesis_lib.pruning.result import count_macs, count_parameters
from thesis_lib.pruning.sensitivity import (
    compute_row_limit,
    is_wide,
    measure_sensitivities,
    split_batches,
)


@dataclass(frozen=True)
class Fit:
    """A pruned model in full precision, and how it was obtained."""

    model: nn.Module
    plan: Plan
    layer_errors: dict[str, float]
    speedups: dict[str, float] = field(default_factory=dict)
    warning: str | None = None


class BudgetPruner:
    """Selects and fits plans from a model's per-layer statistics on calibration images."""

    def __init__(
        self,
        model: nn.Module,
        analysis: ModelAnalysis,
        images: Batch,
        metric: OutputMetric,
        options: PruningOptions,
    ) -> None:
        self.model = model
        self.analysis = analysis
        self.options = options
        self.output_variance = metric.variance
        self.traced_batch = images[: analysis.traced_batch_size]
        batches = split_batches(images, analysis)
        # A quarter of the images check the errors that the others predict.
        count = len(batches) - len(batches) // 4 if options.gradients else len(batches)
        self.sensitivities = measure_sensitivities(
            model, analysis, batches[:count], metric, options.gradients
        )
        analysis.require_layers()
        layers = analysis.layers
        self.candidates = {
            name: compute_candidates(layer, self.sensitivities[name], options.forms)
            for name, layer in show_progress(layers.items(), "Listing candidates")
        }
        groups = [
            group
            for group in analysis.channel_groups
            if options.channels and not any(is_wide(layers[name]) for name in group.layer_names)
        ]
        if groups and not self._can_resize(groups):
            groups = [group for group in groups if self._can_resize([group])]
        self.channel_orders = {
            group: order_channels(group, layers, self.sensitivities, self.candidates)
            for group in show_progress(groups, "Ordering channels")
        }
        correct_errors(
            model, analysis, batches[count:], metric, self.sensitivities, self.candidates
        )
        self.fitter = LayerFitter(
            model,
            analysis,
            batches,
            self.sensitivities,
            self.candidates,
            self.channel_orders,
            options,
        )

    def _can_resize(self, groups: list[ChannelGroup]) -> bool:
        """Whether the model runs with fewer channels. The trace omits its checks of a shape."""
        widths = {group: max(1, group.size // 2) for group in groups}
        names = [name for group in groups for name in group.layer_names]
        plan = Plan({name: self.analysis.layers[name].get_shape(widths) for name in names})
        try:
            self.traced_batch.run_model(apply_plan(self.model, plan))
        except FORWARD_ERRORS:
            return False
        return True

    def predict_errors(self, plan: Plan) -> dict[str, float]:
        """Each layer's predicted error before the refit, relative to the output variance."""
        errors = {}
        for name in plan.shapes.keys() & self.candidates.keys():
            shape = plan.shapes[name]
            candidates = self.candidates[name]
            error = 0 if shape.form == UNFACTORIZED else candidates.errors[shape.form][shape.rank]
            if candidates.channel_errors is not None:
                error += candidates.channel_errors[shape.inputs]
            errors[name] = float(error) / self.output_variance
        return errors

    def predict_total_error(self, shapes: dict[str, Shape]) -> float:
        return sum(self.predict_errors(Plan(shapes)).values())

    def fit_budget(self, budget_name: str, fraction: float) -> Fit:
        plan = self.find_plan(budget_name, fraction)
        return self.fit_plan(plan, allow_new_bias=budget_name == "macs")

    def find_plan(self, budget_name: str, fraction: float) -> Plan:
        """The lowest-error plan that retains `fraction` of the "macs" or "parameters"."""
        if budget_name == "macs":
            count_cost = count_layer_macs
            total_cost = count_macs(self.model, self.traced_batch)
        else:
            count_cost = count_layer_parameters
            total_cost = count_parameters(self.model)
        allocator = Allocator(
            self.analysis.layers, self.candidates, self.channel_orders, count_cost
        )
        fixed_cost = total_cost - allocator.original_cost
        min_fraction = (fixed_cost + allocator.min_cost) / total_cost
        if fraction < min_fraction:
            raise ValueError(
                f"{budget_name}={fraction:g} is unreachable: the minimum, at the lowest ranks and "
                f"widths, is {min_fraction:.3g}, including {fixed_cost / total_cost:.3g} outside "
                f"the prunable layers. Skipped layers: {self.analysis.skipped_layers or 'none'}."
            )
        if fraction == 1:
            return Plan()
        return Plan(allocator.select_shapes(fraction * total_cost - fixed_cost))

    def fit_plan(self, plan: Plan, allow_new_bias: bool = True) -> Fit:
        """Fit the layers of `plan`. Unpruned layers after a pruned one are refitted.

        Refitting adds a bias, so it skips unpruned layers without one unless `allow_new_bias`.
        """
        layers = self.analysis.layers
        shapes: dict[str, Shape] = {}
        for name, layer in layers.items():
            original_shape = get_shape(layer.module)
            importances = self.sensitivities[name].importances
            position_count = sum(map(len, importances[: self.fitter.count_batches(layer)]))
            row_count = min(compute_row_limit(layer), position_count)
            patch_size = get_weight_matrix(layer.module).shape[2]
            has_enough_rows = not is_wide(layer) and row_count >= 8 * patch_size
            is_bias_allowed = allow_new_bias or layer.module.bias is not None
            can_refit = has_enough_rows and is_bias_allowed and layer.module.weight.requires_grad
            if plan.shapes.get(name, original_shape) != original_shape:
                shapes[name] = plan.shapes[name]
            elif shapes and can_refit and self.options.refit:
                shapes[name] = original_shape
        refit_plan = Plan(shapes)
        pruned = apply_plan(self.model, refit_plan)
        self.fitter.fit_model(pruned, refit_plan)
        plan = replace(plan, shapes=plan.shapes | shapes)
        return Fit(pruned, plan, self.predict_errors(plan))
