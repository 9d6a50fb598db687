"""Correcting each layer's predicted errors by a measurement on images that P and G did not see.

The prediction assumes that the errors at an image's positions are uncorrelated, and it is fitted to
a sample. Before global pooling or attention it can be tens of times too small.
"""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.candidates import Candidates, Perturbation
from thesis_lib.pruning.layers import Layer, ModelAnalysis, require_called
from thesis_lib.pruning.outputs import OutputMetric
from thesis_lib.pruning.sensitivity import Sensitivity, probe_layers


def correct_errors(
    model: nn.Module,
    analysis: ModelAnalysis,
    batches: list[Batch],
    metric: OutputMetric,
    sensitivities: dict[str, Sensitivity],
    candidates: dict[str, Candidates],
) -> None:
    """Scale the errors in `candidates`, and add the importances of `batches` to `sensitivities`."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)  # one for each image
    generator = torch.Generator().manual_seed(1)
    for batch in show_progress(batches, "Checking predicted errors"):
        probes = probe_layers(model, analysis, batch, metric, generator)
        require_called(analysis.layers.keys() - {probe.layer.name for probe in probes})
        while probes:
            layer, inputs, gradient = probes.pop()
            sensitivities[layer.name].add_importances(layer.to_rows(gradient), len(batch))
            for kind, perturbation in candidates[layer.name].perturbations.items():
                # To first order, this is the probe times the change in the model's output.
                products = gradient * _apply_perturbation(layer, perturbation, inputs)
                sums = torch.stack([p.sum() for p in products.flatten().tensor_split(len(batch))])
                samples[layer.name, kind] += sums.cpu().double().square().tolist()
    predicted = {
        (name, kind): candidates[name].perturbations.pop(kind).error for name, kind in samples
    }
    keys = [key for key, values in samples.items() if min(predicted[key], sum(values)) > 0]
    if keys:
        ratios = np.array([np.divide(samples[key], predicted[key]) for key in keys])
        for (name, kind), factor in zip(keys, estimate_means(ratios), strict=True):
            # A smaller factor mostly means that the sample lacks the rare images with large errors.
            candidates[name].scale_errors(kind, max(1, factor))


def estimate_means(samples: np.ndarray) -> np.ndarray:
    """Each row's mean, shrunk towards the other rows' as far as sampling noise explains the gap.

    This is the empirical Bayes estimate of its logarithm.
    """
    means = samples.mean(1)
    noise = (samples.var(1) / means**2).clip(min=2) / samples.shape[1]  # 2 for squared Gaussians
    deviations = np.log(means) - np.log(means).mean()
    spread = max(0, deviations.var() - noise.mean())
    return means * np.exp(-deviations * noise / (spread + noise))


def _apply_perturbation(layer: Layer, perturbation: Perturbation, inputs: Tensor) -> Tensor:
    weights = {"weight": perturbation.weight, "bias": perturbation.bias}
    return torch.func.functional_call(layer.module, weights, inputs)
