"""The colors that a frame stores under transparency do not affect the result."""

import numpy as np
import pytest

from mfif_core import fuse
from mfif_core.metrics.truth import psnr


def cut_hole(frames, frame_index, hidden_value):
    rgba_frames = [np.dstack([frame, np.full_like(frame[..., 0], 255)]) for frame in frames]
    hole = rgba_frames[frame_index][30:120, 40:130]
    hole[..., 3] = 0
    if hidden_value is not None:
        hole[..., :3] = hidden_value
    return rgba_frames


@pytest.mark.parametrize("frame_index", [0, 1, 2])
@pytest.mark.parametrize("hidden_value", [0, 255])
def test_frame_with_a_hole_is_used_whatever_it_hides(scene, frame_index, hidden_value):
    expected = fuse(cut_hole(scene.frames, frame_index, None))
    result = fuse(cut_hole(scene.frames, frame_index, hidden_value))
    assert result.plan.used == [0, 1, 2]
    assert psnr(result.image, expected.image) > 55
