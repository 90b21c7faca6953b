"""The uncertainty has the size of the error, however densely the stack is sampled."""

import numpy as np
import pytest

from mfif_core import depth_from_focus
from mfif_experiments.render import builtin, scenes


@pytest.mark.parametrize("frame_count", [4, 12, 30])
def test_uncertainty_of_known_pixels_is_within_twice_the_error(frame_count):
    sharp = builtin.load_photograph("gravel")[:128, :192].astype(np.float32)
    expected = np.tile(np.linspace(0.1, 0.9, 192, dtype=np.float32), (128, 1))
    distances = np.linspace(0, 1, frame_count)
    rng = np.random.default_rng(0)
    frames = []
    for distance in distances:
        view = scenes.apply_defocus(sharp, 6 * abs(expected - distance))
        frames.append(rng.normal(view, 2).clip(0, 255).round().astype(np.uint8))
    result = depth_from_focus(frames, distances, align=False)
    squared_errors = (result.depth - expected)[result.known] ** 2
    variances = result.uncertainty[result.known] ** 2
    assert 1 / 2 < np.sqrt(squared_errors.mean() / variances.mean()) < 2
