import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lm_eval_ext.analysis.significance import holm, paired, permutation_test, score_interval, unpaired


def flips(size, worse, better):
    changes = np.array([-1] * worse + [1] * better + [0] * (size - worse - better)) / size
    return paired(changes.sum(), changes, changes - changes.mean(), 1 / size)


@pytest.mark.parametrize(("worse", "better"), [(1, 0), (5, 0), (3, 3), (12, 2), (70, 20), (2050, 1950), (9900, 10100)])
def test_right_or_wrong_items_get_mcnemars_exact_test(worse, better):
    significance = flips(20_000, worse, better)
    assert significance.p_lower == pytest.approx(stats.binom.cdf(better, worse + better, 0.5), rel=1e-6)
    assert significance.p_higher == pytest.approx(stats.binom.cdf(worse, worse + better, 0.5), rel=1e-6)


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=6), st.sampled_from([0.02, 0.05, 0.2]))
def test_no_sizes_of_change_make_the_test_reject_too_often(sizes, level):
    sign_flips = list(itertools.product([-1, 1], repeat=len(sizes)))
    assert sum(permutation_test(np.array(sizes) * signs)[0] <= level for signs in sign_flips) <= level * len(sign_flips)


def test_graded_changes_agree_with_every_swap_counted():
    changes = np.random.default_rng(0).normal(-0.4, 1, 14)
    sums = np.array(list(itertools.product([-1, 1], repeat=14))) @ changes
    assert permutation_test(changes)[0] == pytest.approx(np.mean(sums <= changes.sum() + 1e-12), rel=0.1)


def test_many_small_losses_are_weighed_against_a_few_large_gains():
    assert min(permutation_test(np.array([-0.01] * 1000 + [1.0] * 10))) > 0.4


def test_differences_that_are_all_equal_are_only_as_strong_as_their_number():
    assert permutation_test(np.full(3, -0.25))[0] == pytest.approx(1 / 8)
    assert permutation_test(np.zeros(50)) == (1, 1)


def test_a_run_without_flips_still_has_an_interval():
    significance = flips(100, 0, 0)
    assert (significance.low, significance.high) == pytest.approx((-0.0272, 0.0272), abs=1e-4)


def test_the_interval_is_bonett_and_prices():
    worse, better = 8 / 23, 2 / 23
    margin = 1.959964 * math.sqrt((worse + better - (better - worse) ** 2) / 23)
    significance = flips(21, 7, 1)
    assert (significance.low, significance.high) == pytest.approx((better - worse - margin, better - worse + margin))


@pytest.mark.parametrize("size", [3, 10, 40, 300])
@pytest.mark.parametrize(("down", "up"), [(0.01, 0), (0.02, 0.02), (0.2, 0.05), (0.5, 0.3)])
def test_intervals_hold_the_true_difference(size, down, up):
    counts = np.random.default_rng(size).multinomial(size, [down, up, 1 - down - up], 2000)[:, :2]
    outcomes, times = np.unique(counts, axis=0, return_counts=True)
    held = [(found := flips(size, *outcome)).low <= up - down <= found.high for outcome in outcomes]
    assert times[held].sum() / 2000 >= 0.93


def test_the_detectable_drop_is_caught_about_four_times_in_five():
    drop = flips(1000, 20, 20).detectable(0.001)
    counts = np.random.default_rng(0).multinomial(1000, [0.02 + drop, 0.02, 0.96 - drop], 400)
    assert 0.74 <= np.mean([flips(1000, worse, better).p_lower <= 0.001 for worse, better, _ in counts]) <= 0.88


def test_the_size_for_a_drop_makes_that_drop_detectable():
    size = flips(100, 2, 2).size_for(0.01, 0.05)
    assert flips(size, size // 50, size // 50).detectable(0.05) == pytest.approx(0.01, rel=0.02)


def test_standard_errors_get_welchs_test():
    expected = stats.ttest_ind_from_stats(28, 1.5 * 12**0.5, 12, 31, 12**0.5, 12, equal_var=False, alternative="less")
    assert unpaired((31, 1), (28, 1.5), 12, fraction=False).p_lower == pytest.approx(expected.pvalue)


def test_a_standard_error_of_zero_is_not_certainty():
    assert unpaired((1, 0), (0, 0), 2, fraction=True).p_lower >= 0.25
    assert unpaired((7, 0), (6, 0), 3, fraction=False).p_lower == 1 / 8
    assert unpaired((1, 0), (0, 0), 30, fraction=True).p_lower < 1e-6


def test_holms_adjustment():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize("right", [0, 3, 10])
def test_an_accuracy_gets_wilsons_interval(right):
    stderr = stats.sem([1] * right + [0] * (10 - right))
    expected = stats.binomtest(right, 10).proportion_ci(method="wilson")
    assert score_interval(right / 10, stderr, 10, fraction=True) == pytest.approx(tuple(expected), abs=1e-9)


def test_two_graded_scores_that_agree_are_not_taken_for_certainty():
    low, high = score_interval(0.72, 0.01, 2, fraction=True)
    assert high - low > 0.7
    assert score_interval(0.72, 0.005, 1000, fraction=True) == pytest.approx((0.7102, 0.7298), abs=2e-4)
    assert score_interval(30, 1, 3, fraction=False) == pytest.approx(stats.t.interval(0.95, 2, 30, 1))
