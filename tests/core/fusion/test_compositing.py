"""Writing frames in groups saves resampling, and changes the result only by rounding."""

import numpy as np
import pytest
from helpers import render_tilted_plane

from mfif_core import fuse
from mfif_core.fusion import compositing, dtmstack
from mfif_stack import threads
from mfif_stack.alignment.warping import FrameWarper

FRAME_COUNT = 13
SHIFTS = np.array([[[1, 0, 0.7 * (index - 6)], [0, 1, 0.3]] for index in range(FRAME_COUNT)])


@pytest.fixture(scope="module")
def frames():
    return render_tilted_plane(3 * FRAME_COUNT, (128, 512))[0][::3]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("working_pixels", [10**6, 30_000])
def test_groups_resample_less_and_match_single_frames(frames, monkeypatch, exact, working_pixels):
    monkeypatch.setattr(dtmstack, "MAX_WORKING_PIXELS", working_pixels)
    window_sizes = []
    read_window = FrameWarper.read_window

    def record_window(warper, window):
        pixels = read_window(warper, window)
        window_sizes.append(pixels.size)
        return pixels

    monkeypatch.setattr(FrameWarper, "read_window", record_window)
    grouped = fuse(frames, align=SHIFTS, exact=exact, repaint=False)
    grouped_size = sum(window_sizes)
    window_sizes.clear()
    monkeypatch.setattr(compositing, "compute_cache_capacity", lambda _: 1)
    expected = fuse(frames, align=SHIFTS, exact=exact, repaint=False)
    assert grouped_size < sum(window_sizes)
    np.testing.assert_array_equal(grouped.index, expected.index)
    np.testing.assert_allclose(grouped.image.astype(int), expected.image, atol=1)


def test_result_does_not_depend_on_the_thread_count(frames, monkeypatch):
    monkeypatch.setattr(threads._limit, "thread_count", 1)
    expected = fuse(frames[::3]).image
    monkeypatch.setattr(threads._limit, "thread_count", 16)
    np.testing.assert_allclose(fuse(frames[::3]).image.astype(int), expected, atol=1)
