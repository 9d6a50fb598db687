"""The covariances of each layer's inputs and output gradients, from one pass over the images."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.covariance import RunningCovariance, add_ridge
from thesis_lib.pruning.forms import get_weight_matrix
from thesis_lib.pruning.hooks import register_hooks
from thesis_lib.pruning.layers import Layer, ModelAnalysis, require_called
from thesis_lib.pruning.outputs import OutputMetric

MAX_PATCH_SIZE = 4608  # 512 channels x 3 x 3. A wider layer uses output statistics only
MAX_BATCH_ELEMENTS = 2**26  # bounds one batch's activations, and its sampled patches
UNIFORM_WEIGHT = 0.25  # added to the importance of every position, whose mean is 1


def is_wide(layer: Layer) -> bool:
    return get_weight_matrix(layer.module).shape[2] > MAX_PATCH_SIZE


def compute_row_limit(layer: Layer) -> int:
    """The number of output positions to sample when fitting `layer`."""
    groups, outputs, patch_size = get_weight_matrix(layer.module).shape
    sample_size = min(max(2**13, 48 * patch_size), 2**15)
    memory_limit = min(2 * MAX_BATCH_ELEMENTS // patch_size, 2**24 // outputs) // groups
    return max(1, min(sample_size, memory_limit))


@contextmanager
def enable_gradients(model: nn.Module) -> Iterator[None]:
    """Enable autograd. Disable cuDNN for RNNs: it has no backward pass in evaluation mode."""
    with torch.enable_grad(), ExitStack() as stack:
        if any(isinstance(module, nn.RNNBase) for module in model.modules()):
            stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        yield


@dataclass
class Sensitivity:
    """The statistics that weight a layer's error.

    `activation` gives P, the covariance of its input patches (of its outputs, if `is_wide`).
    `gradient` gives G, the second moment of the gradients with respect to its outputs.
    """

    use_gradients: bool
    activation: RunningCovariance = field(default_factory=RunningCovariance)
    gradient: RunningCovariance = field(default_factory=RunningCovariance)
    image_count: int = 0
    # For each batch, the squared norm of the gradient at each output position.
    importances: list[Tensor] = field(default_factory=list)

    @property
    def covariance(self) -> Tensor:
        """P. A single row shows no variance, so its squared values stand in for that."""
        if self.activation.count < 2:
            return torch.diag_embed(self.activation.mean.square())
        return self.activation.covariance

    @property
    def metric(self) -> Tensor:
        """G, summed over an image's positions."""
        mean = self.gradient.mean[:, None]
        second_moment = self.gradient.covariance + mean.mT @ mean
        if not self.use_gradients:  # all output directions count equally, as in the thesis
            second_moment = torch.eye(mean.shape[2]).to(mean).expand_as(second_moment)
        else:  # an image's positions share one probe, so the sample size is the image count
            second_moment = add_ridge(second_moment, self.image_count)
        return self.gradient.count / self.image_count * second_moment

    def add_importances(self, gradient_rows: Tensor, image_count: int) -> None:
        """Each image's have a mean of 1, as their overall size depends on its random probe."""
        norms = gradient_rows.square().sum((0, 2)) * self.use_gradients
        parts = [part / part.mean().clamp_min(1e-30) for part in norms.tensor_split(image_count)]
        self.importances.append(torch.cat(parts).bfloat16())


def sample_positions(importances: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Up to `count` positions, and weights with which they estimate an importance-weighted sum.

    This is priority sampling, which is without replacement and unbiased.
    """
    weights = importances.float().cpu() + UNIFORM_WEIGHT
    generator = torch.Generator().manual_seed(seed)
    priorities = weights / (1 - torch.rand(len(weights), generator=generator))
    priorities, positions = F.pad(priorities, (0, 1)).topk(min(count, len(weights)) + 1)
    positions = positions[:-1].sort().values
    return positions.to(importances.device), weights[positions].clamp_min(priorities[-1])


def split_batches(images: Batch, analysis: ModelAnalysis) -> list[Batch]:
    batch_size = min(64, max(16, len(images) // 4))
    return images.split_evenly(
        min(batch_size, 2 * MAX_BATCH_ELEMENTS // analysis.total_activation_size)
    )


class Probe(NamedTuple):
    layer: Layer
    inputs: Tensor
    gradient: Tensor  # at its output


def measure_sensitivities(
    model: nn.Module,
    analysis: ModelAnalysis,
    batches: list[Batch],
    metric: OutputMetric,
    use_gradients: bool,
) -> dict[str, Sensitivity]:
    """Skip the layers that receive no gradient."""
    sensitivities = {name: Sensitivity(use_gradients) for name in analysis.layers}
    generator = torch.Generator().manual_seed(0)
    for seed, batch in enumerate(show_progress(batches, "Collecting statistics")):
        probes = probe_layers(model, analysis, batch, metric, generator)
        while probes:
            layer, inputs, gradient = probes.pop()
            sensitivity = sensitivities[layer.name]
            gradient_rows = layer.to_rows(gradient)
            sensitivity.gradient.add_rows(gradient_rows)
            sensitivity.image_count += len(batch)
            sensitivity.add_importances(gradient_rows, len(batch))
            # Half the refit's rows suffice for selecting ranks.
            row_count = math.ceil(compute_row_limit(layer) / (2 * len(batches)))
            positions, weights = sample_positions(sensitivity.importances[-1], row_count, seed)
            if is_wide(layer):
                rows = layer.to_rows(layer.module(inputs), positions)
            else:
                rows = layer.extract_patches(inputs, positions)
            sensitivity.activation.add_rows(rows, weights)
    for name in list(sensitivities):
        if not sensitivities[name].importances:
            analysis.skip_layer(name, "no gradient reaches it from the output")
            del sensitivities[name]
    require_called(n for n, s in sensitivities.items() if len(s.importances) != len(batches))
    return sensitivities


def probe_layers(
    model: nn.Module,
    analysis: ModelAnalysis,
    batch: Batch,
    metric: OutputMetric,
    generator: torch.Generator,
) -> list[Probe]:
    """Backpropagate a Gaussian vector from the outputs, to each layer that it reaches."""
    captured: dict[Layer, tuple[Tensor, Tensor]] = {}

    def capture_layer(layer: Layer, inputs: Tensor, output: Tensor) -> Tensor:
        output = output if output.requires_grad else output.detach().requires_grad_()
        if layer not in captured:  # activation checkpointing repeats calls in the backward pass
            captured[layer] = inputs.detach().clone(), output
        return output.clone()  # later operations may be in-place

    hooks = [(layer.module, partial(capture_layer, layer)) for layer in analysis.layers.values()]
    with register_hooks(hooks), enable_gradients(model):
        outputs = [o for o in metric.compute_weighted_outputs(model, batch) if o.requires_grad]
        if not (outputs and captured):
            return []
        probes = [torch.randn(o.shape, generator=generator).to(o) for o in outputs]
        inputs, layer_outputs = zip(*captured.values(), strict=True)
        try:
            gradients = torch.autograd.grad(outputs, layer_outputs, probes, allow_unused=True)
        except RuntimeError as error:
            raise ValueError(
                "The model's backward pass failed, and macs, parameters and speedup require "
                "gradients. Remove its post-processing and any reentrant checkpointing, or "
                f"pass method instead. {error}"
            ) from error
    rows = zip(captured, inputs, gradients, strict=True)
    return [Probe(*row) for row in rows if row[2] is not None]
