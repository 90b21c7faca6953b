"""`depth_from_focus` with the default method: accuracy, invariances and input validation."""

import tracemalloc

import cv2
import numpy as np
import pytest
from helpers import generate_frames
from hypothesis import given
from hypothesis import strategies as st

from mfif_core import InputError, depth_from_focus, depth_preview
from mfif_core.depth import DEPTH_METHODS, grouping
from mfif_core.networks import WEIGHTS_DIRECTORY
from mfif_experiments.render import builtin


@given(generate_frames(), st.sampled_from([2, 3, 34]))
def test_depth_from_focus_returns_bounded_maps_for_any_shape_and_dtype(frame, frame_count):
    result = depth_from_focus([frame] * (frame_count - 1) + [frame[::-1]], align=False)
    for actual in (result.depth, result.uncertainty):
        assert (actual.shape, actual.dtype) == (frame.shape[:2], np.float32)
        assert 0 <= actual.min() <= actual.max() <= frame_count - 1
    assert depth_preview(result.depth).shape[2] == 3


@pytest.mark.parametrize(
    ("frame_count", "max_error"),
    [(2, 0.2), (3, 0.12), (5, 0.04), (12, 0.04), (30, 0.02), (100, 0.02), (300, 0.02)],
)
def test_depth_from_focus_recovers_ramp_for_any_frame_count(render_ramp, frame_count, max_error):
    frames, expected = render_ramp(np.linspace(0, 1, frame_count), min(3 + frame_count, 40))
    error = depth_from_focus(frames).depth / (frame_count - 1) - expected
    assert np.abs(error).mean() < max_error


@pytest.mark.parametrize(
    "distances",
    [(0.3, 0.35, 0.5, 0.9, 2.2), (10, 14, 25, 60, 5000), (1, 1.5, 2, 4, np.inf), (1, 1, 2, 3, 9)],
)
def test_depth_from_focus_accepts_uneven_repeated_and_infinite_distances(render_ramp, distances):
    inverses = 1 / np.array(distances, float)
    inverse_range = inverses[-1] - inverses[0]
    frames, expected = render_ramp((inverses - inverses[0]) / inverse_range, 8)
    result = depth_from_focus(frames, distances)
    assert np.isfinite([result.depth, result.uncertainty]).all()
    actual = (1 / result.depth - inverses[0]) / inverse_range
    assert np.abs(actual - expected).mean() < 0.06


@pytest.mark.parametrize("origin", [-3, 0, 1, 25_000])
def test_depth_from_focus_maps_frame_indices_to_even_stage_positions(render_ramp, origin):
    frames, _ = render_ramp(np.linspace(0, 1, 8), 10)
    actual = depth_from_focus(frames, origin + 0.5 * np.arange(8)).depth
    expected_indices = depth_from_focus(frames).depth
    assert np.abs((actual - origin) / 0.5 - expected_indices).mean() < 0.1


def test_depth_from_focus_is_invariant_to_frame_order_and_unit(traced_stack):
    expected = depth_from_focus(traced_stack.frames, traced_stack.distances)
    order = [3, 0, 4, 2, 1]
    shuffled_frames = [traced_stack.frames[index] for index in order]
    actual = depth_from_focus(shuffled_frames, 1000 * traced_stack.distances[order])
    np.testing.assert_allclose(actual.depth / 1000, expected.depth, atol=1e-4)
    np.testing.assert_allclose(actual.uncertainty / 1000, expected.uncertainty, atol=1e-4)
    assert order[actual.reference] == expected.reference


@pytest.mark.parametrize("frame_count", [2, 5, 40])
def test_depth_from_focus_mirrors_indices_of_reversed_stack(render_ramp, frame_count):
    frames, _ = render_ramp(np.linspace(0, 1, frame_count), 8)
    forward_depth = depth_from_focus(frames).depth
    reversed_depth = depth_from_focus(frames[::-1]).depth
    np.testing.assert_allclose(frame_count - 1 - reversed_depth, forward_depth, atol=1e-3)


@pytest.mark.parametrize(("gain", "offset"), [(16, 0), (1e-5, 0), (1, 20_000), (1, -128)])
def test_depth_from_focus_is_invariant_to_gain_and_offset(traced_stack, gain, offset):
    scaled_frames = [frame * np.float32(gain) + offset for frame in traced_stack.frames]
    actual = depth_from_focus(scaled_frames, align=False).depth
    expected = depth_from_focus(traced_stack.frames, align=False).depth
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_depth_from_focus_corrects_breathing_shake_and_flicker(render_ramp):
    size = (320, 240)
    frames, expected = render_ramp(np.linspace(0, 1, 7), 8, size[::-1])
    transforms = builtin.sample_handheld_transforms(1, 7, size)
    gains = [1, 0.9, 1.05] * 3
    moved_frames = []
    for frame, transform, gain in zip(frames, transforms, gains, strict=False):
        exposed = cv2.multiply(frame, (gain,) * 3)
        moved = cv2.warpAffine(
            exposed, transform, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
        )
        moved_frames.append(moved)
    result = depth_from_focus(moved_frames)
    expected = cv2.warpAffine(
        expected, transforms[result.reference], size, borderMode=cv2.BORDER_REPLICATE
    )
    assert np.abs(result.depth / 6 - expected).mean() < 0.04


def test_depth_from_focus_returns_full_size_map_for_downsampled_frames(render_ramp, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_WORKING_PIXELS", 9000)
    frames, expected = render_ramp(np.linspace(0, 1, 5), 20, (300, 400))
    actual = depth_from_focus([frame[:299, :398] for frame in frames]).depth
    assert np.abs(actual / 4 - expected[:299, :398]).mean() < 0.05


def measure_peak_bytes(frames):
    tracemalloc.start()
    depth_from_focus(frames, align=False)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def test_depth_from_focus_memory_is_independent_of_frame_count(render_ramp):
    frames, _ = render_ramp(np.linspace(0, 1, 60), 20)
    repeated_frames = [frames[index // 5] for index in range(5 * len(frames))]
    assert measure_peak_bytes(repeated_frames) < 1.2 * measure_peak_bytes(frames)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distances": [1, 2]}, "2 distances for 3 frames"),
        ({"distances": [1, np.nan, 3]}, "distance of frame 1 is nan"),
        ({"distances": [2, 2, 2]}, "must differ in focus"),
        ({"distances": [0, 2, np.inf]}, "must be above 0"),
        ({"distances": ["near", "middle", "far"]}, "must be numbers"),
        ({"distances": "gone.txt"}, "gone.txt: No such file"),
        ({"distances": [0, 1, 2], "distance_type": "lens"}, "must be above 0, but one is 0"),
        ({"distances": [1, 2, np.inf], "distance_type": "stage"}, "must be finite"),
        ({"distance_type": "lens"}, "needs distances"),
        ({"distance_type": "rail"}, "choose stage or lens"),
        (
            {"method": "dfv", "weights": WEIGHTS_DIRECTORY / "bandnet.safetensors"},
            "with method bandnet",
        ),
        ({"weights": WEIGHTS_DIRECTORY / "baselines" / "dfv.safetensors"}, "with method dfv"),
        ({"weights": "DFV.tar"}, "use method dfv or fv"),
        ({"method": "dtmstack"}, ", ".join(DEPTH_METHODS)),
        ({"method": "ddff"}, "exactly 5 frames, but got 3"),
        ({"method": "rdf", "weights": "w"}, "has no weights"),
        ({"weights": WEIGHTS_DIRECTORY / "dtmnet.safetensors"}, "for dtmnet, not bandnet"),
    ],
)
def test_depth_from_focus_rejects_invalid_options(scene, options, message):
    with pytest.raises(InputError, match=message):
        depth_from_focus(scene.frames, **options)


def test_depth_from_focus_reports_original_index_of_invalid_frame(scene):
    frames = [1.0 * frame for frame in scene.frames]
    frames[0] *= np.nan
    with pytest.raises(InputError, match="frame 0 holds NaN"):
        depth_from_focus(frames, [3, 2, 1])
