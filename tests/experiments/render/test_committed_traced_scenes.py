"""The committed ray-traced stacks, against the thin-lens model and against the ray tracer."""

import cv2
import numpy as np
import pytest

from mfif_experiments.data import depth_sets
from mfif_experiments.render import lens, tracing
from mfif_experiments.render.depth_synthesis import FOD500_BLUR_RADIUS, FOD500_FOCUS_DISTANCES


def test_traced_blur_radius_matches_thin_lens_model():
    """On the back wall, the first frame equals the last one blurred by the predicted radius."""
    stack = depth_sets.load_traced("000")
    is_far = stack.truth > 0.9 * np.quantile(stack.truth, 0.9)
    wall_mask = cv2.erode(is_far.astype("u1"), np.ones((15, 15))) > 0
    near_focused, far_focused = ((frame / 255) ** 2.2 for frame in stack.frames[::4])
    radii = np.arange(2, 4.5, 0.1)
    errors = []
    for radius in radii:
        blurred = cv2.filter2D(far_focused, -1, lens.build_disc_kernel(radius))
        errors.append(np.abs(blurred - near_focused)[wall_mask].mean())
    defocus_diopters = 10 - 1 / stack.truth[wall_mask].mean()
    expected_radius = FOD500_BLUR_RADIUS * defocus_diopters / np.ptp(1 / FOD500_FOCUS_DISTANCES)
    assert radii[np.argmin(errors)] == pytest.approx(expected_radius, abs=0.2)


def test_trace_scene_reproduces_committed_stack():
    frames, depth = tracing.trace_scene(1, side=32)
    stack = depth_sets.load_traced("001")
    assert np.median(np.abs(depth - stack.truth[4::8, 4::8])) < 0.005
    thumbnail = cv2.resize(stack.frames[2], (32, 32), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(frames[2].ravel(), thumbnail.ravel())[0, 1] > 0.9


def test_traced_test_and_validation_seeds_are_disjoint():
    assert not set(tracing.TEST_SEEDS) & set(tracing.VALIDATION_SEEDS)
