"""Dust, field stops, scale bars and hot pixels neither mislead registration nor leave trails."""

import cv2
import numpy as np
import pytest
from stack_helpers import (
    add_noise_and_truncate,
    add_sensor_noise,
    build_shifts,
    compute_max_error,
    crop_photograph,
    render_drifting_specimen,
    render_slope,
    warp_image,
    warp_views,
)

from mfif_core import fuse


@pytest.mark.parametrize("step", [1.5, 7])
def test_registration_follows_low_contrast_texture_rather_than_dust(step):
    rng = np.random.default_rng(0)
    texture = cv2.GaussianBlur(rng.standard_normal((300, 400)), (0, 0), 2.5)
    texture = 150 + 5 * texture / texture.std()
    dust = np.ones((300, 400))
    for center in rng.integers((400, 300), size=(20, 2)).tolist():
        cv2.circle(dust, center, int(rng.integers(2, 7)), 0.2, -1)
    transforms = [np.array([[1, 0, step * index], [0, 1, -step * index / 2]]) for index in range(3)]
    views = [warp_image(texture, transform) * dust for transform in transforms]
    stack = [(view + rng.normal(0, 1, dust.shape)).astype("u1") for view in views]
    assert compute_max_error(fuse(stack), transforms) < 0.5


def test_registration_finds_a_large_shift_behind_dense_dust():
    views, transforms = render_drifting_specimen(3, 20, (300, 400), contrast=0.15)
    dust = np.ones((300, 400))
    for center in np.random.default_rng(0).integers((400, 300), size=(200, 2)).tolist():
        cv2.circle(dust, center, 3, 0.3, -1)
    frames = add_noise_and_truncate([view * dust for view in views])
    assert compute_max_error(fuse(frames), transforms) < 1


@pytest.mark.parametrize("artifact", ["dust", "field stop", "scale bar"])
def test_static_artifact_leaves_no_trail(artifact):
    views, _ = render_drifting_specimen(9, 2.5)
    opacity = np.zeros((160, 200), np.float32)
    artifact_value = 255 if artifact == "scale bar" else 0
    if artifact == "dust":
        for center in np.random.default_rng(1).integers((200, 160), size=(15, 2)).tolist():
            cv2.circle(opacity, center, 3, 0.8, -1)
    elif artifact == "field stop":
        opacity = 1 - cv2.circle(opacity, (100, 80), 72, 1, -1)
    else:
        opacity[135:141, 120:180] = 1
    opacity = cv2.GaussianBlur(opacity, (0, 0), 0.7)
    frames = add_noise_and_truncate([view + opacity * (artifact_value - view) for view in views])
    actual = np.abs(fuse(frames).image.astype(int) - artifact_value) < 60
    expected = np.abs(frames[4].astype(int) - artifact_value) < 60
    assert (actual != expected).sum() < 0.15 * min(expected.sum(), (~expected).sum() / 10)


@pytest.mark.parametrize("step", [0.4, 1, 3])
@pytest.mark.parametrize("bar_value", [0, 255])
def test_burnt_in_scale_bar_keeps_its_length(step, bar_value):
    sharp = 70 + crop_photograph("gravel")[..., 0] / np.float32(2)
    views = warp_views(render_slope(sharp, 13, 1.2), build_shifts(13, step))
    frames = add_sensor_noise(views)
    for frame in frames:
        frame[130:136, 110:180] = bar_value
    result = fuse(frames)
    assert abs(result.motions[-1, 0, 2] - result.motions[0, 0, 2] - 12 * step) < 0.5
    is_bar = np.abs(result.image.astype(int) - bar_value) < 30
    rows, columns = np.nonzero(is_bar)
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (110, 179, 130, 135)
    assert is_bar.sum() > 0.98 * 70 * 6


@pytest.mark.parametrize(("dtype", "max_value"), [("u1", 255), ("u2", 4095), ("f4", 1)])
def test_hot_pixels_leave_no_trails(dtype, max_value):
    sharp = crop_photograph("coffee") / np.float32(2)
    views = warp_views(render_slope(sharp, 11, 1.2), build_shifts(11, 2))
    frames = [(frame * (max_value / 255)).astype(dtype) for frame in add_sensor_noise(views)]
    rows, columns = np.random.default_rng(2).integers(20, (140, 188), (10, 2)).T
    for frame in frames:
        frame[rows, columns, 1] = max_value
    image = fuse(frames).image
    assert (image[..., 1] > 0.65 * max_value).sum() <= 10
    assert all((frame[rows, columns, 1] == max_value).all() for frame in frames)
