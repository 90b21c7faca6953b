"""The confidence interval on which the verdicts depend."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mfif_experiments.results.verdicts import (
    FAILS,
    HOLDS,
    IN_PART,
    INCONCLUSIVE,
    combine_cases,
    estimate_difference,
    estimate_paired_difference,
)


def build_scores(values):
    """Convert an array of shape (seed_count, stack_count) to scores by (seed, stack)."""
    return pd.DataFrame(values).rename_axis(index="seed", columns="stack").stack()


def test_estimate_difference_matches_welch_interval():
    values = [1.0, 1.4, 0.9]
    baseline = [0.2, 0.25, 0.1]
    lower, upper = stats.ttest_ind(values, baseline, equal_var=False).confidence_interval()
    expected = ((lower + upper) / 2, (upper - lower) / 2)
    assert estimate_difference(values, baseline) == pytest.approx(expected)


def test_estimate_difference_is_inconclusive_within_min_margin():
    difference = estimate_difference([1, 1, 1], 0.9995, min_margin=0.001)
    assert difference.compare_to() == INCONCLUSIVE


def test_estimate_paired_difference_matches_paired_t_interval_without_seeds():
    values = pd.Series([1.0, 5.4, 9.9, 3.0]).rename_axis("stack")
    baseline = pd.Series([0.8, 5.3, 9.0, 3.1]).rename_axis("stack")
    lower, upper = stats.ttest_rel(values, baseline).confidence_interval()
    expected = ((lower + upper) / 2, (upper - lower) / 2)
    assert estimate_paired_difference(values, baseline[::-1]) == pytest.approx(expected)


def test_estimate_paired_difference_matches_welch_interval_if_images_agree():
    seed_means = np.array([1.0, 1.4, 0.9])
    baseline_seed_means = np.array([0.2, 0.25, 0.1])
    image_effects = np.array([-5, 0, 5])
    values = build_scores(seed_means[:, None] + image_effects)
    baseline = build_scores(baseline_seed_means[:, None] + image_effects)
    expected = estimate_difference(seed_means, baseline_seed_means)
    assert estimate_paired_difference(values, baseline) == pytest.approx(expected)


def test_estimate_paired_difference_is_inconclusive_if_only_seeds_agree():
    values = build_scores([[3, -1, -1]] * 3)
    assert estimate_difference(values.groupby("seed").mean()).compare_to() == HOLDS
    assert estimate_paired_difference(values).compare_to() == INCONCLUSIVE


def test_estimate_paired_difference_covers_true_mean_under_both_sources_of_noise():
    rng = np.random.default_rng(0)
    trial_count = 200
    covered_count = 0
    for _ in range(trial_count):
        seed_effects = rng.normal(0, 1, (3, 1))
        image_effects = rng.normal(0, 3, 20)
        estimate = estimate_paired_difference(build_scores(seed_effects + image_effects))
        covered_count += abs(estimate.mean) <= estimate.margin
    assert covered_count >= 0.95 * trial_count


def test_estimate_paired_difference_rejects_unpaired_stacks():
    with pytest.raises(ValueError, match=r"differ in the stacks \[2\]"):
        estimate_paired_difference(build_scores([[1, 2, 3]]), build_scores([[1, 2]]))


@pytest.mark.parametrize(
    ("verdicts", "expected_verdict"),
    [
        ([HOLDS, HOLDS], HOLDS),
        ([HOLDS, INCONCLUSIVE], IN_PART),
        ([HOLDS, FAILS], IN_PART),
        ([FAILS, INCONCLUSIVE], INCONCLUSIVE),
        ([FAILS, FAILS], FAILS),
    ],
)
def test_combine_cases_fails_only_if_every_case_fails(verdicts, expected_verdict):
    assert combine_cases(verdicts) == expected_verdict
