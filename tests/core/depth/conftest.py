import cv2
import numpy as np
import pytest

from mfif_experiments.data import depth_sets
from mfif_experiments.render import builtin, lens
from mfif_stack import pixels


@pytest.fixture(scope="session")
def traced_stack():
    """A committed ray-traced stack of five frames, with its distances and true depth."""
    return depth_sets.load_traced("000")


@pytest.fixture(scope="session")
def render_ramp():
    """A function that returns the frames and the inverse distance of a textured plane.

    The inverse distance runs from 0 at the left to 1 at the right.
    """

    def render_frames(focus_values, aperture, shape=(96, 160)):
        height, width = shape
        texture = builtin.load_photograph("gravel") / np.float32(255)
        texture = cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA)
        inverse_distance = np.tile(np.linspace(0, 1, width, dtype=np.float32), (height, 1))
        surface = lens.Surface(texture[:height, :width] ** 2.2, inverse_distance)
        views = lens.render_focal_stack([surface], np.asarray(focus_values, float), aperture)
        frames = pixels.saturate_cast(255 * views.clip(0) ** (1 / 2.2), np.dtype(np.uint8))
        return list(frames), inverse_distance

    return render_frames
