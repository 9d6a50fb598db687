"""The order in which to remove a group's channels: Optimal Brain Surgeon on whole channels.

Remove the channel that the others replace with least error, update their weights, and repeat.
"""

import torch
from torch import Tensor

from thesis_lib.pruning.candidates import TYPICAL_COST, Candidates, make_perturbation
from thesis_lib.pruning.channel_groups import ChannelGroup
from thesis_lib.pruning.covariance import add_ridge, to_float64
from thesis_lib.pruning.factors import TwoFactorSolver
from thesis_lib.pruning.forms import get_kernel_size, get_weight_matrix
from thesis_lib.pruning.layers import Layer
from thesis_lib.pruning.sensitivity import Sensitivity

BLOCK_SIZE = 32


def make_channel_solver(layer: Layer, sensitivity: Sensitivity) -> TwoFactorSolver:
    """Selecting channels is the "inputs" form, with rows of the identity as its first factor."""
    p = add_ridge(sensitivity.covariance, sensitivity.activation.count)
    return TwoFactorSolver(p, sensitivity.metric, get_kernel_size(layer.module), "inputs")


def regress_channels(solver: TwoFactorSolver, weight: Tensor, channels: Tensor) -> list[Tensor]:
    """The factor that selects `channels`, and the optimal second factor."""
    selection = torch.eye(solver.patch_shape[0])[channels][None].to(weight)
    return solver.solve_last_factor(solver.multiply_by_p(solver.split_weight(weight)), [selection])


def order_channels(
    group: ChannelGroup,
    layers: dict[str, Layer],
    sensitivities: dict[str, Sensitivity],
    candidates: dict[str, Candidates],
) -> Tensor:
    """The channels, most important first. Add each consumer's errors to its `candidates`."""
    solvers = {n: make_channel_solver(layers[n], sensitivities[n]) for n in group.consumers}
    weights = {name: to_float64(get_weight_matrix(layers[name].module)) for name in solvers}
    grams, inverses = [], []
    for name, solver in solvers.items():
        split = solver.split_weight(weights[name])
        rows = torch.einsum("gop,gofs,gst->fpt", solver.g_root, split, solver.second_root)
        grams.append(rows.flatten(1) @ rows.flatten(1).T)
        # P is near the Kronecker product of its marginals, divided by its trace.
        trace = solver.first_root.square().sum()
        inverses.append(trace * torch.cholesky_inverse(solver.first_root[0]))
    order = torch.tensor(
        order_by_elimination(torch.stack(grams).cpu(), torch.stack(inverses).cpu())[::-1]
    )

    count = max(1, int(TYPICAL_COST * group.size))
    for name, solver in solvers.items():
        weight, mean = weights[name], sensitivities[name].activation.mean[..., None]
        selection = torch.eye(group.size)[order][None].to(weight)
        errors = solver.compute_rank_errors(solver.split_weight(weight), selection).cpu().numpy()
        factors = regress_channels(solver, weight, order[:count])
        change = weight - solver.join_weight(solver.multiply_factors(factors))
        candidates[name].channel_errors = errors
        candidates[name].perturbations["channels"] = make_perturbation(
            layers[name], change, change @ mean, errors[count]
        )
    return order


def order_by_elimination(grams: Tensor, inverses: Tensor) -> list[int]:
    """The removal order, from each consumer's Gram matrix of weights and inverse input covariance.

    Removing channel j costs each consumer gram[j, j] / inverse[j, j]. The matrices shrink after
    each block of removals. Within a block, only the entries of the cheapest channels are updated.
    """

    def compute_costs(grams: Tensor, inverses: Tensor) -> Tensor:
        return (grams.diagonal(dim1=1, dim2=2) / inverses.diagonal(dim1=1, dim2=2)).sum(0)

    remaining, order = torch.arange(grams.shape[1], device="cpu"), []
    while len(remaining):
        indices = compute_costs(grams, inverses).argsort()[: 4 * BLOCK_SIZE]
        block = [matrices[:, indices][..., indices] for matrices in (grams, inverses)]
        is_removed = torch.zeros_like(indices, dtype=torch.bool)
        for _ in range(min(BLOCK_SIZE, len(indices))):
            j = int(compute_costs(*block).masked_fill(is_removed, torch.inf).argmin())
            order.append(int(remaining[indices[j]]))
            is_removed[j] = True
            block = _eliminate_channels(*block, removed=[j])
        removed = indices[is_removed].tolist()
        kept = sorted(set(range(len(remaining))) - set(removed))
        updated = _eliminate_channels(grams, inverses, removed=removed)
        grams, inverses = (matrices[:, kept][..., kept] for matrices in updated)
        remaining = remaining[kept]
    return order


def _eliminate_channels(grams: Tensor, inverses: Tensor, *, removed: list[int]) -> list[Tensor]:
    """Both, after the weights of `removed` move to the channels that best predict them."""
    rows = inverses[:, removed]
    coefficients = torch.linalg.solve(rows[..., removed], rows).mT
    grams = grams - coefficients @ grams[:, removed]
    return [grams - grams[..., removed] @ coefficients.mT, inverses - coefficients @ rows]
