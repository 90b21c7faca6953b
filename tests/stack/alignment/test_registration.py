"""Global motion is recovered where there is some, and only there."""

import cv2
import numpy as np
import pytest
from helpers import require_datasets
from stack_helpers import (
    SHAPE,
    add_noise_and_truncate,
    add_sensor_noise,
    compute_max_error,
    crop_photograph,
    draw_highlights,
    render_blurred_middle,
    render_drifting_specimen,
    render_slope,
    warp_image,
    warp_views,
)

from mfif_core import InputError, depth_from_focus, fuse
from mfif_core.metrics.truth import psnr
from mfif_experiments.data import datasets
from mfif_experiments.render import builtin, scenes
from mfif_experiments.render.motions import motion_error


def render_periodic_texture():
    y, x = np.indices(SHAPE)
    return render_slope(60 + 130 * ((x // 5 % 2) & (y // 5 % 2)), 8, 1.8)


def render_disc_bokeh():
    light = (np.atleast_3d(draw_highlights()) / 255) ** 2.2 * np.float32([30, 27, 22])
    return [255 * view.clip(0, 1) ** (1 / 2.2) for view in render_slope(light, 6, 3.5)]


def render_gap_between_groups():
    is_near = np.arange(SHAPE[1]).reshape(1, -1, 1) < 100
    near = crop_photograph("astronaut").astype("f4")
    far = crop_photograph("coffee").astype("f4")
    views = []
    for radius in (0, 2, 24, 26, 28, 30):
        near_view = scenes.apply_defocus(near, radius)
        far_view = scenes.apply_defocus(far, 30 - radius)
        views.append(np.where(is_near, near_view, far_view))
    return views


@pytest.mark.parametrize("frame_count", [2, 12])
def test_registration_recovers_focus_breathing_and_camera_shake(frame_count):
    scene = builtin.scene(5, frame_count, (400, 300), moving=True)
    assert compute_max_error(fuse(scene.frames), scene.transforms) < 0.5


@pytest.mark.parametrize(("angle", "shift"), [(0, 70), (8, 0), (-4, 40)])
def test_registration_recovers_large_motions(angle, shift):
    photo = builtin.load_photograph("astronaut")[:400, :400]
    transform = cv2.getRotationMatrix2D((200, 200), angle, 1.03)
    transform[0, 2] += shift
    moved = warp_image(cv2.blur(photo, (5, 5)), transform)
    assert compute_max_error(fuse([photo, moved]), [np.eye(2, 3), transform]) < 0.5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("frame_count", "size"), [(8, (320, 240)), (5, (200, 161)), (2, (128, 96))]
)
def test_alignment_of_still_frames_changes_no_pixel(seed, frame_count, size):
    stack = builtin.scene(seed, frame_count, size).frames
    np.testing.assert_array_equal(fuse(stack).image, fuse(stack, align=False).image)


@pytest.mark.parametrize(
    "render",
    [render_periodic_texture, render_blurred_middle, render_disc_bokeh, render_gap_between_groups],
)
def test_registration_finds_no_motion_in_ambiguous_still_stacks(render):
    frames = add_sensor_noise(render())
    result = fuse(frames)
    assert (result.motions == np.eye(2, 3)).all()
    assert not any(index in result.alignment.flows for index in range(len(frames)))
    assert (result.plan.used, result.plan.modality) == (list(range(len(frames))), "photograph")


def test_registration_finds_no_motion_in_grayscale_disc_bokeh():
    """It cannot be told from fluorescent beads, so its modality is not checked."""
    result = fuse(add_sensor_noise([view[..., 0] for view in render_disc_bokeh()]))
    assert (result.motions == np.eye(2, 3)).all()
    assert result.plan.used == list(range(6))


def test_registration_recovers_zoom_of_grayscale_highlights_on_black():
    zooms = [1 + percent / 100 for percent in range(-4, 5)]
    transforms = [cv2.getRotationMatrix2D((104, 80), 0, zoom) for zoom in zooms]
    views = render_slope(draw_highlights(), 9, 2, (2, 6))
    result = fuse(add_sensor_noise(warp_views(views, transforms), 0.5))
    assert motion_error(result.motions[2:7], transforms[2:7], result.reference - 2, SHAPE) < 0.5


def test_registration_finds_no_zoom_in_a_defocused_bead():
    bead = cv2.circle(np.zeros((64, 64), "f4"), (31, 33), 5, 3000, -1)
    rng = np.random.default_rng(0)
    views = [cv2.GaussianBlur(bead, (0, 0), 1 + 0.8 * abs(index - 7)) for index in range(28)]
    frames = [rng.poisson(200 + view).astype("u2") for view in views]
    result = fuse(frames, exact=True)
    assert np.ptp(result.motions[:, :, :2], axis=0).max() == 0
    assert np.sum(result.image > 1700) == pytest.approx(np.sum(frames[7] > 1700), rel=0.15)
    assert depth_from_focus(frames).depth[33, 31] == pytest.approx(7, abs=1)


def test_registration_error_does_not_accumulate_over_a_long_stack():
    views, transforms = render_drifting_specimen(120, 0.12)
    result = fuse(add_noise_and_truncate(views), exact=True)
    assert compute_max_error(result, transforms) < 0.7


@pytest.mark.parametrize("index", [0, 2, 4])
@pytest.mark.parametrize("content", ["photo", "noise"])
def test_registration_error_names_a_frame_of_another_scene(index, content):
    stack = builtin.scene(2, 5, (200, 160)).frames
    if content == "photo":
        stack[index] = builtin.load_photograph("astronaut")[:160, 100:300]
    else:
        stack[index] = np.random.default_rng(0).integers(256, size=(160, 200, 3), dtype=np.uint8)
    with pytest.raises(InputError, match=f"frame {index}") as error:
        fuse(stack)
    assert "cannot be aligned" in str(error.value)


def test_registration_accepts_textureless_frames(scene):
    blank = np.random.default_rng(0).normal(120, 1.5, scene.sharp.shape).astype(np.uint8)
    result = fuse([blank, *scene.frames, blank[::-1]])
    assert psnr(result.image, scene.sharp) > psnr(fuse(scene.frames).image, scene.sharp) - 3


@require_datasets("mobile-depth")
def test_registration_agrees_with_the_published_alignment_of_a_real_stack():
    stack = datasets.load_stack("mobile-depth", "keyboard")
    published_stack = datasets.load_stack("mobile-depth", "keyboard-aligned")
    interior = np.s_[20:-20, 20:-20]
    result = fuse(stack)
    in_last_frame = warp_image(result.image, result.motions[-1])[interior]
    expected = fuse(published_stack).image[interior]
    unaligned = fuse(stack, align=False).image[interior]
    assert psnr(in_last_frame, expected) > psnr(unaligned, expected) + 6
