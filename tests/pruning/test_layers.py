"""The mathematics of pruning one layer."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from torch import nn

from thesis_lib.pruning import compute_spectra, count_macs, count_parameters, prune
from thesis_lib.pruning.allocation import allocate_budget, count_layer_macs, count_layer_parameters
from thesis_lib.pruning.covariance import RunningCovariance
from thesis_lib.pruning.depthwise import DepthwiseSolver
from thesis_lib.pruning.factors import TwoFactorSolver, compute_output_directions
from thesis_lib.pruning.forms import (
    DEPTHWISE,
    FIRST_AXES,
    FORMS,
    build_layer,
    compute_full_rank,
    get_shape,
    get_weight_matrix,
    set_factor_weights,
)
from thesis_lib.pruning.layers import analyze_model
from thesis_lib.pruning.refit import fit_factors

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@st.composite
def draw_convolution(draw):
    def draw_pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    groups = draw(st.integers(1, 3))
    padding = draw(st.sampled_from(["same", "valid", None, None]))
    torch.manual_seed(draw(st.integers(0, 99)))
    return nn.Conv2d(
        groups * draw(st.integers(1, 4)),
        groups * draw(st.integers(1, 4)),
        draw_pair(1, 4),
        stride=1 if padding == "same" else draw_pair(1, 3),
        padding=padding or draw_pair(0, 3),
        dilation=draw_pair(1, 2),
        groups=groups,
        bias=draw(st.booleans()),
        padding_mode=draw(st.sampled_from(["zeros", "reflect", "replicate", "circular"])),
    ).double()


def make_inputs(conv, count=6):
    """The nonzero mean exposes padding errors at the borders."""
    return torch.randn(count, conv.in_channels, 9, 11).double() + 2


@given(draw_convolution(), st.sampled_from(["inputs", "outputs"]))
def test_pca_methods_are_exact_at_full_rank_including_borders(conv, method):
    pruned = prune(conv, make_inputs(conv), method=method, variance=1).model
    test_inputs = make_inputs(conv)
    assert isinstance(pruned, nn.Sequential)
    torch.testing.assert_close(pruned(test_inputs), conv(test_inputs))


@given(draw_convolution(), st.sampled_from(FORMS))
@torch.no_grad()
def test_full_rank_form_reproduces_output_at_predicted_cost(conv, form):
    assume(form != DEPTHWISE or conv.groups == 1)
    inputs = make_inputs(conv, 40)
    (layer,) = analyze_model(conv, inputs).layers.values()
    shape = replace(get_shape(conv), form=form)
    shape = replace(shape, rank=compute_full_rank(conv, shape))
    output = conv(inputs)
    positions = torch.arange(output[:, 0].numel())
    weight = get_weight_matrix(conv)
    g = torch.eye(weight.shape[1]).double().expand(conv.groups, -1, -1)
    module = build_layer(conv, shape)
    statistics = RunningCovariance(size=weight.shape[2])
    statistics.add_rows(
        torch.cat([layer.extract_patches(inputs, positions), layer.to_rows(output)], 2)
    )
    set_factor_weights(
        module, *fit_factors(statistics, weight, g, conv.kernel_size, shape, iteration_count=8)
    )
    tolerance = 0.05 if form == DEPTHWISE else 1e-8  # it alone has no closed form
    assert (module(inputs) - output).norm() <= tolerance * output.norm()
    assert count_layer_macs(layer, shape) == count_macs(module, inputs[:2])
    assert count_layer_parameters(layer, shape) == count_parameters(module)


@pytest.mark.parametrize("method", ["inputs", "outputs"])
def test_streamed_components_match_scikit_learn(method):
    conv = nn.Conv2d(6, 9, 3)
    inputs = torch.randn(150, 6, 5, 5) * torch.arange(1.0, 7).view(6, 1, 1) + 100
    observed = inputs if method == "inputs" else conv(inputs).detach()
    reference = PCA(0.9).fit(observed.movedim(1, 3).flatten(0, 2).double())
    components = compute_spectra(conv, iter(inputs.split(7)), method)[""]
    rank = components.select_rank(0.9)
    assert rank == reference.n_components_
    retained = 1 - components.compute_discarded_fraction(rank)
    assert retained == pytest.approx(reference.explained_variance_ratio_.sum(), abs=1e-5)
    assert np.abs(components.directions[0, :rank].numpy()) == pytest.approx(
        np.abs(reference.components_), abs=1e-3
    )


@pytest.mark.parametrize("method", ["inputs", "outputs"])
def test_low_rank_layer_matches_pca_reconstruction(method):
    conv, inputs = nn.Conv2d(6, 6, 3).double(), torch.randn(30, 6, 5, 5).double() + 3

    def reconstruct_with_pca(inputs):
        rows = inputs.detach().movedim(1, 3)
        pca = PCA(2).fit(rows.flatten(0, 2))
        reconstruction = pca.inverse_transform(pca.transform(rows.flatten(0, 2)))
        return torch.tensor(reconstruction).view(rows.shape).movedim(3, 1)

    expected = (
        conv(reconstruct_with_pca(inputs))
        if method == "inputs"
        else reconstruct_with_pca(conv(inputs))
    )
    torch.testing.assert_close(
        prune(conv, inputs, method=method, ranks={"": 2}).model(inputs), expected
    )


def make_positive_definite(size):
    root = torch.randn(1, size, 2 * size).double()
    return root @ root.mT / size


@pytest.mark.parametrize("form", FIRST_AXES)
def test_rank_error_equals_trace_and_refinement_reduces_it(form):
    p, g, weight = (
        make_positive_definite(36),
        make_positive_definite(7),
        torch.randn(1, 7, 36).double(),
    )
    solver = TwoFactorSolver(p, g, (3, 3), form)
    split = solver.split_weight(weight)
    cross = solver.multiply_by_p(split)
    rank_errors = solver.compute_rank_errors(split, *solver.initialize_factors(split))

    def compute_trace(factors):
        difference = (weight - solver.join_weight(solver.multiply_factors(factors)))[0]
        return (g[0] @ difference @ p[0] @ difference.T).trace().item()

    initial_factors = solver.solve_last_factor(cross, solver.initialize_factors(split, 2))
    refined_error = compute_trace(
        solver.solve_last_factor(cross, solver.refine_factors(cross, initial_factors))
    )
    assert compute_trace(initial_factors) == pytest.approx(rank_errors[2].item())
    if form == "outputs":  # already optimal, and equal to the eigenvalues' tail
        assert refined_error == pytest.approx(
            compute_output_directions(weight @ p @ weight.mT, g)[0][2].item()
        )
    else:
        assert refined_error < compute_trace(initial_factors)


def test_depthwise_solver_recovers_low_cp_rank_weights():
    solver = DepthwiseSolver(make_positive_definite(72), make_positive_definite(8), (3, 3))
    weight = solver.multiply_factors(
        [torch.randn(1, *shape).double() for shape in [(4, 8), (4, 9), (8, 4)]]
    )
    cross = solver.multiply_by_p(weight)
    factors = solver.solve_last_factor(cross, solver.initialize_factors(weight, 6))
    for _ in range(8):
        factors = solver.solve_last_factor(cross, solver.refine_factors(cross, factors))
    assert solver.compute_error(
        weight - solver.multiply_factors(factors)
    ) < 1e-4 * solver.compute_error(weight)


@given(st.integers(0, 999), st.integers(3, 18))
def test_allocation_is_optimal_for_convex_errors(seed, budget):
    rng = np.random.default_rng(seed)
    errors = [np.sort(rng.random(6)).cumsum()[::-1] for _ in range(3)]

    def compute_total_error(indices):
        return sum(error[index] for error, index in zip(errors, indices, strict=True))

    indices = allocate_budget(errors, [np.arange(1.0, 7)] * 3, budget)
    assert sum(indices) + 3 <= budget
    assert compute_total_error(indices) == pytest.approx(
        min(compute_total_error(c) for c in product(range(6), repeat=3) if sum(c) + 3 <= budget)
    )
