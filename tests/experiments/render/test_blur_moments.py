"""The energy and the variance of rendered defocus, against those of an ideal disc."""

import numpy as np
import pytest

from mfif_experiments.render import lens, scenes


@pytest.mark.parametrize("radius", [0.6, 1.5, 3.9, 4.1, 12])
def test_blur_kernel_preserves_energy_and_has_disc_variance(radius):
    kernel = scenes.build_blur_kernel(radius)
    offsets = np.arange(len(kernel)) - len(kernel) // 2
    assert kernel.sum() == pytest.approx(1)
    assert kernel.sum(0) @ offsets**2 == pytest.approx(radius**2 / 4, abs=0.2)


@pytest.mark.parametrize("radius", [0.1, 0.3, 0.7, 1.5, 6, 12])
@pytest.mark.parametrize("softness", [0, 1])
def test_render_focal_stack_preserves_energy_and_has_disc_variance(radius, softness):
    rgba = np.zeros((96, 96, 4), np.float32)
    rgba[44:48, 44:48] = 1
    square_variance = 1.25
    surface = lens.Surface(rgba, np.ones((96, 96), np.float32))
    image = lens.render_focal_stack([surface], np.zeros(1), radius, softness)[0, ..., 0]
    assert image.sum() == pytest.approx(16, rel=1e-3)
    offsets = np.arange(96) - 45.5
    variance = (image * offsets**2).sum() / image.sum() - square_variance
    assert variance == pytest.approx(radius**2 / 4, rel=0.01 if radius < 4 else 0.08)
