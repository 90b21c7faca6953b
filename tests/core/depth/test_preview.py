"""The colours and the ticks of `depth_preview`."""

import numpy as np
import pytest

from mfif_core import depth_preview
from mfif_core.depth import preview


def test_depth_preview_shows_unknown_pixels_in_gray():
    depth = np.tile(np.linspace(0.93, 7.61, 480), (100, 1))
    depth[:50] = np.nan
    image = depth_preview(depth, unit="microns")
    assert (image[:50] == preview.UNKNOWN_GRAY_LEVEL).all()
    assert (image[50:100] != preview.UNKNOWN_GRAY_LEVEL).any(2).all()
    assert depth_preview(depth[:50]).shape[1] == 480


def test_choose_ticks_returns_round_values():
    assert preview._choose_ticks(np.linspace(0.93, 7.61, 256)) == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("is_inverse", [False, True])
@pytest.mark.parametrize(
    ("near", "far"), [(10, 20_813), (0.1, 1.5), (25_000.1, 25_000.4), (3e-7, 9e-7), (0.99, 1.01)]
)
def test_choose_ticks_returns_three_to_eight_values_in_range(near, far, is_inverse):
    scale = 1 / np.linspace(1 / near, 1 / far, 256) if is_inverse else np.linspace(near, far, 256)
    ticks = preview._choose_ticks(scale)
    assert 3 <= len(ticks) <= 8
    assert near <= ticks[0] < ticks[-1] <= far
