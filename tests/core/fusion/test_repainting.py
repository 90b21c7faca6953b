"""Repainting improves occlusion edges, and stays within its bounds."""

import cv2
import numpy as np
import pytest
import tifffile
from stack_helpers import add_noise_and_truncate

from mfif_core import fuse
from mfif_core.fusion import dtmstack, repainting
from mfif_core.fusion.running_statistics import RunningStatistics
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin, scenes


@pytest.mark.parametrize(
    ("dtype", "scale"), [("u1", 1), ("u2", 257), ("f4", 1 / 255), ("f8", 1 / 255)]
)
@pytest.mark.parametrize("is_grayscale", [False, True])
def test_repainting_raises_the_psnr_for_every_dtype(scene, dtype, scale, is_grayscale):
    channels = 1 if is_grayscale else slice(3)
    images = [*scene.frames, scene.sharp]
    *stack, sharp = (image.astype(dtype)[..., channels] * scale for image in images)
    copied = fuse(stack, exact=True).image
    repainted = fuse(stack).image
    assert repainted.dtype == dtype
    assert psnr(repainted, sharp) > psnr(copied, sharp) + 0.7


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_large_frames_are_copied_exactly_or_repainted(monkeypatch, dtype):
    scene = builtin.scene(1, 3, (403, 301), blur=10)
    stack = [frame.astype(dtype) for frame in scene.frames]
    monkeypatch.setattr(dtmstack, "MAX_WORKING_PIXELS", 40_000)
    copied = fuse(stack, exact=True)
    np.testing.assert_array_equal(copied.image, np.choose(copied.index[..., None], stack))
    assert psnr(fuse(stack).image, scene.sharp) > psnr(copied.image, scene.sharp) + 0.5
    np.testing.assert_array_equal(fuse([stack[0]] * 3).image, stack[0])


def test_repainting_in_bands_leaves_no_seam(scene, monkeypatch):
    expected = fuse(scene.frames).image
    monkeypatch.setattr(repainting, "BAND_PIXELS", 10_000)
    assert psnr(fuse(scene.frames).image, expected) > 45


def test_repainting_adds_no_outline_or_color_where_nothing_is_in_focus():
    light = np.full((200, 200, 3), (0.5, 0.3, 0.1), np.float32)
    cv2.circle(light, (100, 100), 40, (0.04, 0.04, 0.04), -1)
    views = [255 * scenes.apply_defocus(light, radius) ** (1 / 2.2) for radius in (8, 12, 17, 23)]
    fused = fuse(add_noise_and_truncate(views)).image
    image = cv2.blur(fused.astype(np.float32), (5, 5))
    assert (image > np.min(views, 0) - 4).all()
    assert (image < np.max(views, 0) + 4).all()


def test_repainting_saturates_no_additional_pixel(scene):
    stack = [np.clip(frame * 2.0 - 90, 0, 255).astype(np.uint8) for frame in scene.frames]
    image = fuse(stack).image
    assert (image == 255).any()
    assert not ((image == 255) & (np.max(stack, 0) < 255)).any()
    assert not ((image == 0) & (np.min(stack, 0) > 0)).any()


def test_no_repaint_gives_a_weighted_mean_of_the_frames(tmp_path, run_mfif, stack_directory, scene):
    run_mfif("fuse", stack_directory, "-o", tmp_path / "out.tif", "--no-repaint")
    image = tifffile.imread(tmp_path / "out.tif")
    np.testing.assert_array_equal(image, fuse(scene.frames, repaint=False).image)
    assert ((np.min(scene.frames, 0) <= image) & (image <= np.max(scene.frames, 0))).all()
    assert (image != fuse(scene.frames).image).any()


def test_running_statistics_do_not_depend_on_the_frame_order(scene):
    def accumulate_samples(samples):
        statistics = RunningStatistics(*samples[0])
        for sample in samples[1:]:
            statistics.add_frame(*sample)
        return statistics

    rng = np.random.default_rng(0)
    valid = np.ones((80, 100), "f4")
    samples = [(frame, rng.normal(0, 3, valid.shape).astype("f4"), valid) for frame in scene.frames]
    forward = accumulate_samples(samples)
    backward = accumulate_samples(samples[::-1])
    uniform_mean = forward.means[-1] + forward.origin
    np.testing.assert_allclose(uniform_mean, np.mean(scene.frames, 0), atol=0.01)
    np.testing.assert_allclose(forward.compute_dominance(), backward.compute_dominance(), atol=1e-4)
