"""Resampling respects the frames' borders and their transparency."""

import cv2
import numpy as np
import pytest
from stack_helpers import list_non_reference_frames, warp_image

from mfif_core import fuse
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin
from mfif_stack.alignment.warping import apply_alignment, downsample_frame


def test_fuse_copies_no_pixel_from_outside_a_frame():
    photo = builtin.load_photograph("gravel")
    blurred = cv2.GaussianBlur(photo, (0, 0), 2)[100:300, 100:300]
    result = fuse([blurred, blurred, photo[100:300, 120:320]], exact=True)
    assert not (result.index[:, :20] == 2).any()
    np.testing.assert_array_equal(result.image[:, :20], blurred[:, :20])
    assert (result.index[2:-2, 24:] == 2).mean() > 0.99


def test_resampling_leaves_no_dark_fringe_around_transparency():
    texture = 150 + builtin.load_photograph("gravel")[:200, :200] // 3
    disc = cv2.circle(np.zeros((200, 200), "u1"), (100, 100), 70, 255, -1)
    alpha = cv2.GaussianBlur(disc, (5, 5), 0)

    def render_frame(blur, shift):
        transform = np.array([[1, 0, shift], [0, 1, 0.0]])
        colors = warp_image(cv2.blur(texture, (blur, blur)), transform)
        opacity = warp_image(alpha, transform)
        return np.dstack([colors * (opacity > 0)[..., None], opacity])

    image = fuse([render_frame(5, 0), render_frame(5, 0), render_frame(1, 2.5)]).image
    assert image[..., :3][image[..., 3] > 16].min() > 140
    assert np.abs(image[..., 3].astype(int) - alpha).mean() < 2


def test_fuse_fills_the_transparent_borders_of_prealigned_frames(scene):
    stack = [np.dstack([frame, np.full(frame.shape[:2], 255, "u1")]) for frame in scene.frames]
    stack[0][:, :9] = 0
    stack[1][:7] = 0
    stack[2][:, -5:] = 0
    image = fuse(stack).image
    assert (image[..., 3] == 255).all()
    # Each region must be as good as the fusion of the frames that are opaque in it.
    for region, indices, max_loss_db in (
        (np.s_[9:, 11:-7], [0, 1, 2], 0.1),
        (np.s_[7:, :9], [1, 2], 0.5),
        (np.s_[:7, 9:-5], [0, 2], 0.5),
        (np.s_[7:, -5:], [0, 1], 0.5),
    ):
        expected = fuse([scene.frames[index] for index in indices]).image[region]
        actual_db = psnr(image[region][..., :3], scene.sharp[region])
        assert actual_db > psnr(expected, scene.sharp[region]) - max_loss_db


@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize("sway", [0, 2.5])
def test_apply_alignment_with_a_factor_matches_downsampling_afterwards(factor, sway):
    frames = builtin.scene(11, 3, (322, 241), moving=True, sway=sway).frames
    for frame in list_non_reference_frames(frames):
        actual = apply_alignment(frame, factor)
        expected = downsample_frame(apply_alignment(frame), factor)
        assert psnr(actual.image[8:-8, 8:-8], expected.image[8:-8, 8:-8]) > 44
        assert actual.valid_mask[expected.valid_mask].all()
        assert actual.valid_mask.mean() < min(expected.valid_mask.mean() + 0.1, 1)


def test_fuse_accepts_integer_transforms(scene):
    transforms = np.array([[[1, 0, shift], [0, 1, 0]] for shift in (3, 0, -1)])
    expected = fuse(scene.frames, align=transforms.astype(float)).image
    np.testing.assert_array_equal(fuse(scene.frames, align=transforms).image, expected)
