"""The streamed statistics, the paused passes, and the selection of channels."""

import contextlib
import itertools
import math
import threading

import numpy as np
import pytest
import torch
from torch import nn

from thesis_lib import pruning
from thesis_lib.pruning import channel_order, covariance, refit, sensitivity
from thesis_lib.pruning.allocation import Allocator, count_layer_macs
from thesis_lib.pruning.batches import to_batch
from thesis_lib.pruning.candidates import Candidates
from thesis_lib.pruning.cross_validation import estimate_means
from thesis_lib.pruning.forms import Shape
from thesis_lib.pruning.layers import analyze_model
from thesis_lib.pruning.passes import iterate_layer_calls


class TransformerBlock(nn.Module):
    """The MLP half of a pre-normalization block, with dropout before the addition as in timm."""

    def __init__(self, width=12, hidden=48):
        super().__init__()
        self.norm, self.drop = nn.LayerNorm(width), nn.Dropout(0.1)
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, tokens):
        return tokens + self.drop(
            self.fc2(self.drop(nn.functional.gelu(self.fc1(self.norm(tokens)))))
        )


@pytest.mark.parametrize("size", [None, 7])
def test_weighted_covariance_matches_numpy(monkeypatch, size):
    monkeypatch.setattr(covariance, "BLOCK_SIZE", 3)
    rows, weights = torch.randn(2, 90, 11).double() + 50, torch.rand(90).double()
    statistics = covariance.RunningCovariance(size)
    for indices in torch.arange(90).split(40):
        statistics.add_rows(rows[:, indices], weights[indices])
    for group in 0, 1:
        expected = np.cov(rows[group].numpy().T, aweights=weights.numpy(), ddof=0)
        np.testing.assert_allclose(
            statistics.covariance[group].numpy(), expected[:size], atol=1e-10
        )


def test_sampled_positions_estimate_the_weighted_sum_without_bias():
    importances, values = torch.randn(200).exp(), torch.randn(200) + 1
    samples = [sensitivity.sample_positions(importances, 20, seed) for seed in range(2000)]
    estimates = torch.stack([values[positions] @ weights for positions, weights in samples])
    expected = values @ (importances + sensitivity.UNIFORM_WEIGHT)
    assert abs(estimates.mean() - expected) < 4 * estimates.std() / len(estimates) ** 0.5
    assert {len(positions.unique()) for positions, _ in samples} == {20}


def test_elimination_order_matches_exhaustive_least_squares(monkeypatch):
    monkeypatch.setattr(channel_order, "BLOCK_SIZE", 3)
    inputs, weight = np.random.default_rng(0).normal(size=(2, 40, 9))
    inputs = inputs @ weight[:9] + 0.5 * inputs
    outputs = inputs @ weight.T
    kept, expected = set(range(9)), []
    while len(kept) > 1:
        errors = {j: np.linalg.lstsq(inputs[:, [*kept - {j}]], outputs)[1].sum() for j in kept}
        expected.append(min(errors, key=errors.get))
        kept.remove(expected[-1])
    matrices = weight.T @ weight, np.linalg.inv(inputs.T @ inputs)
    assert channel_order.order_by_elimination(*(torch.tensor(m)[None] for m in matrices)) == [
        *expected,
        *kept,
    ]


@pytest.mark.parametrize("multiplier", [1e-4, 3e-3, 2e-2])
def test_selected_widths_match_exhaustive_search(multiplier):
    model = nn.Sequential(nn.Linear(9, 6), nn.ReLU(), nn.Linear(6, 7), nn.ReLU(), nn.Linear(7, 8))
    analysis = analyze_model(model, torch.rand(2, 9))
    layers = analysis.layers
    generator = np.random.default_rng(1)
    options = {name: Candidates() for name in layers}
    for name, count in ("2", 6), ("4", 7):
        options[name].channel_errors = np.append(np.sort(generator.random(count))[::-1], 0)

    def compute_objective(widths):
        first, second = widths
        error = options["2"].channel_errors[first] + options["4"].channel_errors[second]
        return error + multiplier * 2 * (9 * first + first * second + second * 8)

    first, second = min(itertools.product(range(1, 7), range(1, 8)), key=compute_objective)
    shapes, _ = Allocator(
        layers, options, analysis.channel_groups, count_layer_macs
    )._select_widths(multiplier)
    assert shapes == {"0": Shape(9, first), "2": Shape(first, second), "4": Shape(second, 8)}


def test_redundant_mlp_neurons_are_removed_and_reload(tmp_path):
    model = nn.Sequential(TransformerBlock(), TransformerBlock()).eval()
    for block in model:
        block.fc1.weight.data[24:] = block.fc1.weight.data[:24]
        block.fc1.bias.data[24:] = block.fc1.bias.data[:24]
    tokens = torch.randn(200, 10, 12)
    assert analyze_model(model, tokens).layers["1.fc2"].is_residual
    result = pruning.prune(model, tokens, macs=0.5)
    assert [block.fc1.out_features for block in result.model] == [24, 24]
    assert result.error < 1e-5
    result.save(tmp_path / "blocks.safetensors")
    torch.testing.assert_close(
        pruning.load(tmp_path / "blocks.safetensors", model)(tokens), result.model(tokens)
    )


def test_refit_equals_least_squares_on_all_images(monkeypatch):
    """The first layer has memory for one batch, so the other batches join at the last layer."""
    monkeypatch.setattr(refit, "MAX_PAUSED_ELEMENTS", 6000)
    model = nn.Sequential(nn.Linear(80, 12), nn.Tanh(), nn.Identity(), nn.Linear(12, 3)).double()
    images = torch.randn(320, 80).double()
    options = pruning.PruningOptions(gradients=False, channels=False)
    result = pruning.prune(
        model,
        images,
        macs=0.5,
        validation_images=images,
        max_error=math.inf,
        pruning_options=options,
    )
    assert result.report["form"].tolist() == ["outputs", "whole"]
    with torch.no_grad():
        features = nn.functional.pad(result.model[:3](images), (0, 1), value=1)
        expected = features @ torch.linalg.lstsq(features, model(images)).solution
        errors = [(x - model(images)).square().mean() for x in (result.model(images), expected)]
    assert errors[0] < 1.02 * errors[1]


def test_failure_in_a_paused_pass_is_raised_and_leaves_no_thread():
    class FailingModel(nn.Sequential):
        def forward(self, images):
            features = self[0](images).relu()
            if threading.current_thread() is not threading.main_thread():
                raise ZeroDivisionError
            return self[1](features.flip(1))

    model = FailingModel(nn.Linear(20, 20), nn.Linear(20, 20))
    with pytest.raises(ZeroDivisionError):
        pruning.prune(model, torch.randn(300, 20), macs=0.3, max_error=math.inf)
    assert not [t for t in threading.enumerate() if t.name.startswith("ThreadPoolExecutor")]


def test_errors_shared_by_all_positions_are_predicted():
    """Averaging 16 equal positions makes the uncorrected prediction 16 times too small."""

    class PooledModel(nn.Sequential):
        def forward(self, values):
            return self[0](values[:, None].expand(-1, 16, -1)).mean(1)

    images = torch.randn(1000, 30)
    result = pruning.prune(PooledModel(nn.Linear(30, 30)), images, macs=0.6, max_error=math.inf)
    assert result.report["error"].item() == pytest.approx(result.error, rel=0.5)


def test_means_are_shrunk_only_as_far_as_noise_explains_their_spread():
    squares = np.random.default_rng(0).normal(size=(40, 50)) ** 2
    assert np.log(estimate_means(squares)).std() < np.log(squares.mean(1)).std() / 2
    scales = np.geomspace(1, 100, 40)
    np.testing.assert_allclose(estimate_means(scales[:, None] * squares), scales, rtol=0.8)


def test_closing_a_pass_ends_it_although_the_model_catches_exceptions():
    class FallbackModel(nn.Sequential):
        def forward(self, values):
            with contextlib.suppress(Exception):
                values = self[0](values)
            return self[1](values)

    model, images = FallbackModel(nn.Linear(4, 4), nn.Linear(4, 4)), torch.rand(2, 4)
    layers = list(analyze_model(model, images).layers.values())
    calls = iterate_layer_calls(model, to_batch(images), layers)
    assert next(calls).layer.name == "0"
    thread = threading.Thread(target=calls.close, daemon=True)
    thread.start()
    thread.join(timeout=120)
    assert not thread.is_alive()
