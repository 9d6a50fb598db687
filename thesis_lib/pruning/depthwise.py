"""The three-factor form 1 x 1, depthwise k x k, 1 x 1: a CP decomposition under P and G.

    W'[o, c, s] = sum over r of B[o, r] K[r, s] A[r, c]

For the same multiply-adds it allows about three times the rank of a two-factor form. There is
no closed form: plain alternating least squares on whitened weights gives an initial estimate, which
is then refined under the exact P. The layer has one group; matrices keep that leading axis.
"""

import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular

from thesis_lib.pruning.factors import WeightedNorm, damp_diagonal, run_conjugate_gradients

SWEEP_COUNT = 60
DAMPING = 3e-4  # prevents CP degeneracy: diverging terms that cancel each other


class DepthwiseSolver(WeightedNorm):
    def __init__(self, p: Tensor, g: Tensor, kernel: tuple[int, int]) -> None:
        super().__init__(p, g, kernel, "inputs")

    def initialize_factors(
        self, weight: Tensor, rank: int, sweep_count: int = SWEEP_COUNT
    ) -> list[Tensor]:
        """A and K, by alternating least squares."""
        sweep_count = sweep_count if rank <= 256 else sweep_count // 2  # a sweep costs O(rank^3)
        whitened = self.whiten_weight(weight)[0].float()
        whitened /= whitened.norm().clamp_min(1e-30)
        _, channels, taps = whitened.shape
        unfolded = whitened.flatten(1)
        generator = torch.Generator().manual_seed(0)
        a, k = (torch.randn(rank, n, generator=generator).to(whitened) for n in (channels, taps))
        for sweep in range(sweep_count):
            damping = DAMPING + 0.3 * 0.8 ** (sweep * SWEEP_COUNT / sweep_count)  # annealed
            a, k = _normalize_rows(a), _normalize_rows(k)
            aa, kk = a @ a.T, k @ k.T
            filters = _make_patch_filters(a, k)
            b = _normalize_rows(_solve_damped(aa * kk, filters @ unfolded.T, damping))
            bb = b @ b.T
            projected = (b @ unfolded).view(rank, channels, taps)
            a = _normalize_rows(_solve_damped(bb * kk, (projected * k[:, None]).sum(2), damping))
            k = _solve_damped(bb * (a @ a.T), (projected * a[..., None]).sum(1), damping)
        return [
            solve_triangular(root, _normalize_rows(rows).to(root)[None], upper=False, left=False)
            for root, rows in ((self.first_root, a), (self.second_root, k))
        ]

    def solve_last_factor(self, cross: Tensor, leading: list[Tensor]) -> list[Tensor]:
        """A and K with the optimal B. `cross` is W P."""
        filters = _make_patch_filters(*leading)
        gram = damp_diagonal(self.multiply_by_p(filters) @ filters.mT, 1e-5)
        return [*leading, torch.cholesky_solve(filters @ cross.flatten(2).mT, cholesky(gram)).mT]

    def refine_factors(self, cross: Tensor, factors: list[Tensor]) -> list[Tensor]:
        """Update A, then K, with B fixed."""
        a, k, b = factors
        weighted = (self.g @ b).mT
        bb = weighted @ b
        target = (weighted @ cross.flatten(2)).unflatten(2, self.patch_shape)

        def apply_normal(a: Tensor, k: Tensor) -> Tensor:
            return (bb @ self.multiply_by_p(_make_patch_filters(a, k))).view(target.shape)

        def compute_gram(rows: Tensor, root: Tensor) -> Tensor:
            return bb * ((rows @ root) @ (rows @ root).mT)

        a = run_conjugate_gradients(
            lambda x: (apply_normal(x, k) * k[:, :, None]).sum(3),
            (target * k[:, :, None]).sum(3),
            a,
            compute_gram(k, self.second_root),
            self.first_root,
        )
        k = run_conjugate_gradients(
            lambda x: (apply_normal(a, x) * a[..., None]).sum(2),
            (target * a[..., None]).sum(2),
            k,
            compute_gram(a, self.first_root),
            self.second_root,
        )
        return [a, k]

    def multiply_factors(self, factors: list[Tensor]) -> Tensor:
        return (factors[2] @ _make_patch_filters(*factors[:2])).unflatten(2, self.patch_shape)


def _make_patch_filters(a: Tensor, k: Tensor) -> Tensor:
    """The linear map from an input patch to each depthwise output channel."""
    return (a[..., None] * k[..., None, :]).flatten(-2)


def _normalize_rows(rows: Tensor) -> Tensor:
    return torch.nn.functional.normalize(rows, dim=1)


def _solve_damped(gram: Tensor, target: Tensor, damping: float) -> Tensor:
    gram.diagonal().add_(damping)
    return torch.cholesky_solve(target, cholesky(gram))
