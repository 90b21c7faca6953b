"""Gains undo flicker and drift without clipping."""

import cv2
import numpy as np
import pytest
from stack_helpers import add_sensor_noise, crop_photograph, render_slope, warp_image

from mfif_core import fuse
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin


@pytest.mark.parametrize(("dtype", "max_value"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_gains_remove_flicker(scene, dtype, max_value):
    scale = 0.8 * max_value / 255
    rounding_offset = 0.5 * (max_value > 1)

    def fuse_with_gains(gains):
        views = [frame * scale * gain for frame, gain in zip(scene.frames, gains, strict=True)]
        return fuse([(view + rounding_offset).astype(dtype) for view in views]).image

    flicker = np.array([[0.8, 0.8, 0.8], [1, 1, 1], [1.15, 1.1, 1.05]])
    assert psnr(fuse_with_gains(flicker), fuse_with_gains(np.ones((3, 3)))) > 38


@pytest.mark.parametrize("last_gain", [0.8, 0.55])
def test_gains_remove_drift_from_a_low_contrast_bright_field_stack(last_gain):
    sharp = 180 + crop_photograph("immunohistochemistry") / np.float32(5)
    gains = np.geomspace(1, last_gain, 9)
    views = [view * gain for view, gain in zip(render_slope(sharp, 9, 2), gains, strict=True)]
    result = fuse(add_sensor_noise(views, 0.5))
    assert (result.plan.modality, result.plan.notes, result.reference) == ("photograph", (), 4)
    assert psnr(result.image, (sharp * gains[4]).round().astype("u1")) > 44


def test_gains_and_resampling_saturate_no_pixel():
    gravel = builtin.load_photograph("gravel")[:200, :200]
    photo = np.where(gravel > 128, 253, 200).astype(np.uint8)
    blurred = cv2.GaussianBlur(photo, (0, 0), 1.5)
    shifted = warp_image(photo, np.array([[1, 0, 2.5], [0, 1, 1.5]]))
    underexposed = (shifted.clip(0, 253) * 0.9).astype(np.uint8)
    result = fuse([blurred, blurred, underexposed])
    assert np.mean(result.index == 2) > 0.9
    assert result.image.max() < 255
