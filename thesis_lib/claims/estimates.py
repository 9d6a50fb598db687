"""Estimators: functions from a confidence level to an estimate with its interval."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from thesis_lib.evaluation.bootstrap import estimate_bootstrap_mean
from thesis_lib.evaluation.statistics import compute_ci_half_width, compute_wilson_interval

MIN_RUN_COUNT = 3  # Student's interval from two runs is too wide to be informative
TIMING_TOLERANCE = 1.15  # the multiplicative uncertainty of a timing ratio measured once
RANDOM_BANK_COUNT = 40


class Estimate(NamedTuple):
    value: float
    low: float = -math.inf
    high: float = math.inf


Estimator = Callable[[float], Estimate]


def make_symmetric_estimate(value: float, half_width: float = 0) -> Estimate:
    return Estimate(value, value - half_width, value + half_width)


def make_constant_estimator(estimate: Estimate) -> Estimator:
    return lambda _confidence: estimate


def make_bootstrap_estimator(terms: Sequence[np.ndarray]) -> Estimator:
    """Return an estimator that calls `estimate_bootstrap_mean(terms)` once, when first used."""
    get_mean = cache(partial(estimate_bootstrap_mean, terms))

    def compute_estimate(confidence: float) -> Estimate:
        return make_symmetric_estimate(get_mean().value, get_mean().compute_half_width(confidence))

    return compute_estimate


def estimate_mean(runs: Sequence[float], confidence: float) -> Estimate:
    """Return the mean and its Student interval, unbounded for too few or identical `runs`."""
    value = float(np.mean(runs))
    if len(runs) >= MIN_RUN_COUNT and np.ptp(runs) > 1e-9:
        return make_symmetric_estimate(value, compute_ci_half_width(runs, confidence))
    return Estimate(value)


def estimate_accuracy(runs: Sequence[float], image_count: int, confidence: float) -> Estimate:
    """Return the mean of accuracies whose predictions are unknown.

    Its interval is the union of Wilson's for the test set and Student's for two or more runs.
    """
    half_width = compute_ci_half_width(runs, confidence) if len(runs) > 1 else 0
    mean = make_symmetric_estimate(float(np.mean(runs)), half_width)
    wilson = compute_wilson_interval(mean.value, image_count, confidence)
    return Estimate(mean.value, min(wilson["low"], mean.low), max(wilson["high"], mean.high))


def estimate_difference(first: Estimator, second: Estimator, confidence: float) -> Estimate:
    """Return `first - second` with Newcombe's unpaired interval: half-widths add in quadrature."""
    minuend, subtrahend = first(confidence), second(confidence)
    value = minuend.value - subtrahend.value
    lower_margin = math.hypot(minuend.value - minuend.low, subtrahend.high - subtrahend.value)
    upper_margin = math.hypot(minuend.high - minuend.value, subtrahend.value - subtrahend.low)
    return Estimate(value, value - lower_margin, value + upper_margin)


def estimate_std(runs: Sequence[float], confidence: float) -> Estimate:
    """Return the standard deviation of Gaussian `runs`, with its chi-squared interval."""
    if math.isinf(estimate_mean(runs, confidence).low):
        return Estimate(math.nan)
    value = float(np.std(runs, ddof=1))
    degrees_of_freedom = len(runs) - 1
    quantiles = np.array(stats.chi2.interval(confidence, degrees_of_freedom)[::-1])
    return Estimate(value, *value * np.sqrt(degrees_of_freedom / quantiles))


def estimate_std_ratio(
    first: Sequence[float], second: Sequence[float], confidence: float
) -> Estimate:
    """Return std(first) / std(second), with the F-test's interval."""
    value = estimate_std(first, confidence).value / estimate_std(second, confidence).value
    quantiles = stats.f.interval(confidence, len(first) - 1, len(second) - 1)[::-1]
    return Estimate(value, *value / np.sqrt(quantiles))


def estimate_timing_ratio(ratio: float) -> Estimate:
    return Estimate(ratio, ratio / TIMING_TOLERANCE, ratio * TIMING_TOLERANCE)


def estimate_ratio_to_random(
    statistic: Callable[[np.ndarray], float],
    filters: np.ndarray,
    confidence: float,
    keep_spectrum: bool = False,
) -> Estimate:
    """Return `statistic` of `filters` over that of banks of Gaussian noise of the same shape.

    With `keep_spectrum`, the noise only gives its phases to the filters' own magnitudes. The
    interval reflects how much the statistic varies between banks.
    """
    rng = np.random.default_rng(0)
    random_values = []
    for _ in range(RANDOM_BANK_COUNT):
        bank = rng.standard_normal(filters.shape)
        if keep_spectrum:
            phases = np.exp(1j * np.angle(np.fft.fft2(bank)))
            bank = np.fft.ifft2(np.abs(np.fft.fft2(filters)) * phases).real
        random_values.append(statistic(bank))
    half_width = compute_ci_half_width(random_values, confidence) * math.sqrt(RANDOM_BANK_COUNT + 1)
    mean, value = float(np.mean(random_values)), statistic(filters)
    high = value / (mean - half_width) if mean > half_width else math.inf
    return Estimate(value / mean, value / (mean + half_width), high)
