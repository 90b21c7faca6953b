"""The bootstrap confidence interval of a mean difference."""

import numpy as np

from mfif_core.comparison.bootstrap import compute_paired_interval


def test_compute_paired_interval_matches_normal_approximation():
    differences = np.random.default_rng(0).normal(1, 1, 400)
    standard_error = differences.std() / np.sqrt(len(differences))
    expected = differences.mean() + np.array([-1.96, 1.96]) * standard_error
    np.testing.assert_allclose(compute_paired_interval(differences), expected, atol=0.01)
