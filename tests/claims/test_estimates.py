"""The intervals, against values from statistical tables."""

import math

from pytest import approx

from thesis_lib.claims import estimates
from thesis_lib.claims.estimates import Estimate, make_constant_estimator, make_symmetric_estimate


def test_a_mean_has_students_interval_from_three_runs():
    for confidence, quantile in (0.95, 4.3027), (0.99, 9.9248):
        expected = make_symmetric_estimate(2, quantile / math.sqrt(3))
        assert estimates.estimate_mean([1, 2, 3], confidence) == approx(expected, abs=1e-3)
    for runs in [1, 3], [2, 2, 2]:
        assert estimates.estimate_mean(runs, 0.95) == (2, -math.inf, math.inf)


def test_an_accuracy_takes_the_wider_of_its_two_intervals():
    wilson = approx((50, 40.38, 59.62), abs=0.01)
    assert estimates.estimate_accuracy([50], 100, 0.95) == wilson
    assert estimates.estimate_accuracy([49, 50, 51], 100, 0.95) == wilson
    student = approx((50, 47.52, 52.48), abs=0.01)
    assert estimates.estimate_accuracy([49, 50, 51], 10_000, 0.95) == student
    two_runs = estimates.estimate_accuracy([49, 51], 10_000, 0.95)
    assert two_runs == approx((50, 50 - 12.7062, 50 + 12.7062), abs=1e-3)  # t at 1 degree


def test_difference_adds_asymmetric_margins_in_quadrature():
    first, second = map(make_constant_estimator, [Estimate(10, 7, 15), Estimate(4, -8, 8)])
    assert estimates.estimate_difference(first, second, 0.95) == (6, 1, 19)


def test_std_intervals_match_chi_squared_and_f_tables():
    limits = math.sqrt(2 / 7.378), math.sqrt(2 / 0.05064)
    assert estimates.estimate_std([1, 2, 3], 0.95) == approx((1, *limits), rel=1e-3)
    ratio = estimates.estimate_std_ratio([2, 4, 6], [1, 2, 3], 0.95)
    assert ratio == approx((2, 2 / math.sqrt(39), 2 * math.sqrt(39)))
