"""Streaming weighted covariances in constant memory, and their regularization."""

import torch
from torch import Tensor

BLOCK_SIZE = 384  # only the blocks on and above the diagonal are computed


def to_float64(values: Tensor) -> Tensor:
    """Convert to float64, on the CPU if the device is MPS, which has no float64."""
    return (values.cpu() if values.is_mps else values).double()


class RunningCovariance:
    """Running mean and covariance of rows shaped groups x positions x values.

    With `size`, it is the covariance of only the first `size` values with all values.
    """

    def __init__(self, size: int | None = None) -> None:
        self.size = size
        self.weight_sum = 0.0
        self.squared_weight_sum = 0.0

    def add_rows(self, rows: Tensor, weights: Tensor | None = None) -> None:
        weights = rows.new_ones(rows.shape[1]) if weights is None else weights.to(rows)
        size = self.size or rows.shape[2]
        if not self.weight_sum:  # shifting by the first batch's mean avoids cancellation
            self.origin = (weights / weights.sum() @ rows)[:, None]
            self.total = to_float64(torch.zeros_like(self.origin))
            self.products = rows.new_zeros(len(rows), size, rows.shape[2])
        rows = rows - self.origin
        self.weight_sum += float(weights.sum())
        self.squared_weight_sum += float(weights.square().sum())
        self.total += to_float64(weights @ rows)[:, None]
        rows *= weights.sqrt()[:, None]
        for start in range(0, size, BLOCK_SIZE):
            block = slice(start, min(size, start + BLOCK_SIZE))
            self.products[:, block, start:].baddbmm_(rows[..., block].mT, rows[..., start:])

    @property
    def count(self) -> float:
        """The effective sample size, which is the number of rows if their weights are equal."""
        return self.weight_sum and self.weight_sum**2 / self.squared_weight_sum

    @property
    def mean(self) -> Tensor:
        return (to_float64(self.origin) + self.total / self.weight_sum)[:, 0]

    @property
    def covariance(self) -> Tensor:
        if not self.products.isfinite().all():
            raise ValueError("The model produces NaN or infinite activations for some images.")
        size = self.products.shape[1]
        products = self.products.triu()
        products[..., :size] += products[..., :size].triu(1).mT
        offset = self.total / self.weight_sum
        return to_float64(products).baddbmm_(
            offset[..., :size].mT, offset, beta=1 / self.weight_sum, alpha=-1
        )


def compute_ridge(covariance: Tensor, count: float) -> Tensor:
    """The ridge coefficient for `covariance`, which grows with its dimension divided by `count`.

    Directions absent from the sample then have nonzero variance, and keep the original weights.
    """
    size = covariance.shape[-1]
    mean_variance = covariance.diagonal(dim1=1, dim2=2).mean(1).view(-1, 1, 1)
    return (mean_variance + 1e-3 * mean_variance.mean() + 1e-20) * (1e-4 + 0.05 * size / count)


def add_ridge(covariance: Tensor, count: float) -> Tensor:
    result = covariance.clone()
    result.diagonal(dim1=1, dim2=2).add_(compute_ridge(covariance, count)[:, 0])
    return result
