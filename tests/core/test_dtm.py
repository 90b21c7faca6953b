"""Discrete Tchebichef moments, against the equations of the DTMNet paper."""

from fractions import Fraction

import numpy as np
import pytest

from mfif_core import dtm
from mfif_experiments.dtmnet import published_results
from mfif_experiments.render import builtin, scenes


@pytest.mark.parametrize("size", [1, 2, 9, 64, 300])
def test_tchebichef_matrix_is_orthonormal(size):
    matrix = dtm.build_tchebichef_matrix(size)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(size), atol=1e-12)


def test_tchebichef_matrix_matches_the_recurrence_in_exact_arithmetic():
    size = 80
    x = np.array([Fraction(2 * index - size + 1) for index in range(size)])
    polynomials = [x * 0 + 1, x]
    for n in range(1, size - 1):
        current_term = (2 * n + 1) * x * polynomials[n]
        previous_term = n * (size**2 - n**2) * polynomials[n - 1]
        polynomials.append((current_term - previous_term) / (n + 1))
    expected = np.array([row / max(abs(row)) for row in polynomials], float)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(dtm.build_tchebichef_matrix(size), expected, atol=1e-10)


def test_tchebichef_matrix_matches_fig_2_except_for_its_misprints():
    errors = np.abs(dtm.build_tchebichef_matrix(9) - published_results.FIG_2)
    assert (errors > 2e-4).sum() <= 12


def test_kernels_are_numbered_as_in_eq_10():
    matrix = dtm.build_tchebichef_matrix(9)
    kernels = dtm.build_kernels()
    assert kernels.shape == (21, 9, 9)
    for i in range(6):
        for j in range(6 - i):
            n = sum(t + 1 for t in range(i + j + 1)) - j
            np.testing.assert_array_equal(kernels[n - 1], np.outer(matrix[i], matrix[j]))


def test_moment_maps_equal_the_moments_of_each_window():
    image = np.random.default_rng(0).random((20, 30))
    moments = dtm.compute_moments(image[3:12, 10:19])
    expected = [moments[i, j] for i, j in dtm.list_kernel_orders(5)]
    np.testing.assert_allclose(dtm.compute_moment_maps(image)[:, 7, 14], expected, atol=1e-12)


def test_focus_measure_matches_eq_3_and_decreases_with_blur():
    photograph = builtin.load_photograph("gravel")[..., 0].astype(np.float32)
    area = np.s_[50:82, 50:82]
    block = photograph[area]
    energy = dtm.compute_moments(block) ** 2
    is_low_order = np.indices(block.shape).sum(0) <= 5
    expected = energy[~is_low_order].sum() / energy[is_low_order].sum()
    assert dtm.compute_focus_measure(block) == pytest.approx(expected)
    blurred_blocks = [scenes.apply_defocus(photograph, radius)[area] for radius in (0, 1, 2, 4)]
    measures = [dtm.compute_focus_measure(blurred) for blurred in blurred_blocks]
    assert measures == sorted(measures, reverse=True)
    assert dtm.compute_focus_measure(np.zeros((9, 9))) == 0


def test_normalize_image_matches_eq_9_at_any_exposure_and_keeps_black():
    image = np.random.default_rng(0).uniform(100, 255, (20, 20))
    normalized = dtm.normalize_image(image)
    expected = image[10, 10] / np.linalg.norm(image[6:15, 6:15])
    assert normalized[10, 10] == pytest.approx(expected, rel=1e-3)
    np.testing.assert_allclose(dtm.normalize_image(image / 1000), normalized, rtol=1e-5)
    assert not dtm.normalize_image(np.zeros((12, 12))).any()
