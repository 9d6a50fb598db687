"""Weighted low-rank approximation: the W' of a given form that minimizes

    e = trace(G (W - W') P (W - W')^T).

Every matrix has a leading axis of groups. A patch splits into f, the first factor A's index,
and s, the second factor B's, so that W'[o, f, s] = sum over r of B[o, r, s] A[r, f].
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import cholesky, eigh, solve_triangular

from thesis_lib.pruning.forms import split_patch

# Products with a larger P dominate the time, and its ridge is far above float32's rounding error.
MIN_FLOAT32_SIZE = 1024


class WeightedNorm:
    """P and G for one layer and form. Weights are passed and returned as [g, o, f, s]."""

    def __init__(self, p: Tensor, g: Tensor, kernel: tuple[int, int], form: str) -> None:
        indices = split_patch(torch.arange(p.shape[1], device=p.device), kernel, form)
        self.order = indices.flatten()
        self.patch_shape = tuple(indices.shape)
        self.p = p.float() if p.shape[1] >= MIN_FLOAT32_SIZE else p
        self.p = self.p[:, self.order[:, None], self.order]
        self.g = g
        self.g_root = cholesky(g)
        blocks = self.p.view(len(p), *self.patch_shape, *self.patch_shape)
        # P is near the Kronecker product of its two marginals, and for that an SVD is optimal.
        self.first_root = cholesky(torch.einsum("gfshs->gfh", blocks).to(p))
        self.second_root = cholesky(torch.einsum("gfsft->gst", blocks).to(p))

    def split_weight(self, matrix: Tensor) -> Tensor:
        return matrix[..., self.order].unflatten(-1, self.patch_shape)

    def join_weight(self, weight: Tensor) -> Tensor:
        return weight.flatten(2)[..., self.order.argsort()]

    def multiply_by_p(self, weight: Tensor) -> Tensor:
        return (weight.flatten(2).to(self.p) @ self.p).to(weight).view(weight.shape)

    def whiten_weight(self, weight: Tensor) -> Tensor:
        """The weights in coordinates where e is nearly the plain sum of squared differences."""
        weighted = (self.g_root.mT @ weight.flatten(2)).view(weight.shape)
        return torch.einsum("gfh,gofs,gst->goht", self.first_root, weighted, self.second_root)

    def compute_error(self, difference: Tensor) -> Tensor:
        return (self.g @ self.multiply_by_p(difference).flatten(2) * difference.flatten(2)).sum()


class TwoFactorSolver(WeightedNorm):
    def initialize_factors(self, weight: Tensor, rank: int | None = None) -> list[Tensor]:
        """A, with unit-variance rows in descending order of importance."""
        whitened = self.whiten_weight(weight).mT.flatten(1, 2)
        rows = eigh(whitened.mT @ whitened).eigenvectors.flip(2).mT[:, : whitened.shape[1]]
        return [solve_triangular(self.first_root, rows[:, :rank], upper=False, left=False)]

    def compute_rank_errors(self, weight: Tensor, a: Tensor) -> Tensor:
        """e at ranks 0, 1, 2, ..., each with its optimal B. They share one Cholesky factor."""
        cross = self.multiply_by_p(weight)
        root, target = self._build_normal_equations(cross, a)
        coefficients = solve_triangular(root, target, upper=False) @ self.g_root
        reductions = coefficients.square().sum((0, 2))
        explained = reductions.view(a.shape[1], -1).sum(1).cumsum(0)
        total = (self.g @ cross.flatten(2) * weight.flatten(2)).sum()
        return (total - torch.nn.functional.pad(explained, (1, 0))).relu()

    def solve_last_factor(self, cross: Tensor, leading: list[Tensor]) -> list[Tensor]:
        """A with the optimal B, by least squares. `cross` is W P."""
        (a,) = leading
        root, target = self._build_normal_equations(cross, a)
        return [a, torch.cholesky_solve(target, root).mT.unflatten(2, (a.shape[1], -1))]

    def refine_factors(self, cross: Tensor, factors: list[Tensor]) -> list[Tensor]:
        """Update A with B fixed."""
        a, b = factors
        gb = torch.einsum("gop,gprs->gors", self.g, b)
        left = torch.einsum("gors,goqs->grq", *(x @ self.second_root[:, None] for x in (gb, b)))

        def apply_adjoint(matrix: Tensor) -> Tensor:
            return torch.einsum("gors,gofs->grf", gb, matrix)

        def apply_normal(x: Tensor) -> Tensor:
            return apply_adjoint(self.multiply_by_p(self.multiply_factors([x, b])))

        a = run_conjugate_gradients(apply_normal, apply_adjoint(cross), a, left, self.first_root)
        # Only the rows' span matters. Uncorrelated rows keep the next solve well conditioned.
        rows = torch.linalg.qr((a @ self.first_root).mT).Q.mT
        return [solve_triangular(self.first_root, rows, upper=False, left=False)]

    def multiply_factors(self, factors: list[Tensor]) -> Tensor:
        return torch.einsum("grf,gors->gofs", *factors)

    def _build_normal_equations(self, cross: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        def apply_a(matrix: Tensor) -> Tensor:  # A along f, in the rows of a [g, (f, s), n] matrix
            product = a.to(matrix) @ matrix.reshape(len(a), a.shape[2], -1)
            return product.view(len(a), -1, matrix.shape[2])

        return cholesky(apply_a(apply_a(self.p).mT).to(a)), apply_a(cross.flatten(2).mT)


def damp_diagonal(gram: Tensor, fraction: float) -> Tensor:
    """`gram` with its diagonal increased by `fraction`, and strictly positive."""
    diagonal = gram.diagonal(dim1=1, dim2=2)
    return gram + torch.diag_embed(fraction * diagonal + 1e-12 * diagonal.mean() + 1e-100)


def run_conjugate_gradients(
    normal: Callable[[Tensor], Tensor], target: Tensor, x: Tensor, left: Tensor, right_root: Tensor
) -> Tensor:
    """Two steps towards normal(x) = target, preconditioned by normal(x) ~ left @ x @ right."""

    def compute_dot(u: Tensor, v: Tensor) -> Tensor:
        return (u * v).sum((1, 2), keepdim=True) + 1e-200

    left_root = cholesky(damp_diagonal(left, 1e-3))
    residual = target - normal(x)
    direction = torch.zeros_like(x)
    previous_dot = x.new_ones(())
    for _ in range(2):
        left_solved = torch.cholesky_solve(residual, left_root)
        preconditioned = torch.cholesky_solve(left_solved.mT, right_root).mT
        current_dot = compute_dot(residual, preconditioned)
        direction = preconditioned + current_dot / previous_dot * direction
        previous_dot = current_dot
        normal_direction = normal(direction)
        step_size = current_dot / compute_dot(direction, normal_direction)
        x = x + step_size * direction
        residual = residual - step_size * normal_direction
    return x


def compute_output_directions(covariance: Tensor, g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The "outputs" form from W P W^T alone: (e at each rank, encoder, decoder).

    W' = decoder[:, :r] encoder[:r] W, from the leading eigenvectors of G^1/2 W P W^T G^1/2.
    """
    root = cholesky(g)
    eigenvalues, eigenvectors = eigh(root.mT @ covariance @ root)
    errors = torch.cat([eigenvalues.relu().sum(0).cumsum(0).flip(0), eigenvalues.new_zeros(1)])
    eigenvectors = eigenvectors.flip(2)
    return errors, (root @ eigenvectors).mT, solve_triangular(root.mT, eigenvectors, upper=True)
