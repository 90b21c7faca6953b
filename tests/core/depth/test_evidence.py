"""A depth is known only where the frames give evidence for it."""

import numpy as np
import pytest
from helpers import render_tilted_plane

from mfif_core import depth_from_focus
from mfif_experiments.render import builtin, scenes
from mfif_stack import pixels


def add_noise(frames, levels):
    rng = np.random.default_rng(0)
    levels = np.broadcast_to(levels, len(frames))
    noisy_frames = []
    for frame, level in zip(frames, levels, strict=True):
        noisy = frame + rng.normal(0, level, frame.shape)
        noisy_frames.append(pixels.saturate_cast(noisy, np.dtype(np.uint8)))
    return noisy_frames


@pytest.mark.parametrize("gray_level", [3, 130])
@pytest.mark.parametrize(
    "noise_levels",
    [1.5, [1.5] * 4 + [1.8] + [1.5] * 4, [2] * 6 + [3, 2, 2], np.linspace(3, 4, 9)],
    ids=["even", "one frame 20 % noisier", "one frame 50 % noisier", "rising"],
)
def test_known_mask_includes_texture_and_excludes_uniform_background(gray_level, noise_levels):
    frames, _, expected = render_tilted_plane(9, (96, 192))
    padding = ((0, 160), (0, 0), (0, 0))
    frames = [np.pad(frame, padding, constant_values=gray_level) for frame in frames]
    result = depth_from_focus(add_noise(frames, noise_levels))
    assert result.known[:80].mean() > 0.85
    assert result.known[170:].mean() < 0.1
    assert np.isfinite(result.depth).all()
    errors = np.abs(result.depth[:80] - expected[:80])
    assert np.mean(errors < 3 * result.uncertainty[:80]) > 0.9
    np.testing.assert_array_equal(np.isnan(result.known_depth), ~result.known)
    np.testing.assert_array_equal(result.known_depth[result.known], result.depth[result.known])


@pytest.mark.parametrize("method", ["bandnet", "dfv"])
@pytest.mark.parametrize("frame_count", [2, 5, 40])
@pytest.mark.parametrize("photograph", [None, "gravel"])
def test_known_mask_is_empty_if_frames_differ_only_by_noise(method, frame_count, photograph):
    image = (
        builtin.load_photograph(photograph)[:128, :160] if photograph else np.full((128, 160), 99)
    )
    frames = add_noise([image] * frame_count, 2)
    assert depth_from_focus(frames, method=method).known.mean() < 0.05


def test_known_mask_excludes_surface_outside_focus_range():
    frames, _, expected = render_tilted_plane(21, (96, 320))
    result = depth_from_focus(frames[7:14])
    assert result.known[abs(expected - 10) < 2].mean() > 0.85
    assert result.known[abs(expected - 10) > 6].mean() < 0.1


@pytest.mark.parametrize("frame_count", [5, 30])
@pytest.mark.parametrize(("min_radius", "is_known"), [(0, True), (8, False)])
def test_known_mask_includes_first_frame_peak_only_if_sharp(frame_count, min_radius, is_known):
    image = builtin.load_photograph("gravel")[:128, :160].astype(np.float32)
    radii = min_radius + np.linspace(0, 12, frame_count)
    frames = add_noise([scenes.apply_defocus(image, radius) for radius in radii], 1)
    assert depth_from_focus(frames).known.mean() == pytest.approx(float(is_known), abs=0.1)
