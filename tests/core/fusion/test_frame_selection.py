"""The methods select the sharpest frame, whatever the frames' scale, noise and size."""

import cv2
import numpy as np
import pytest
from helpers import require_datasets

from mfif_core import aligned_frames, fuse
from mfif_core.fusion import dtmstack
from mfif_core.metrics.truth import psnr
from mfif_core.networks import WEIGHTS_DIRECTORY
from mfif_experiments.data import datasets
from mfif_experiments.render import builtin, scenes


@pytest.mark.parametrize("method", ["dtmstack", "dtmnet"])
def test_fusion_is_sharper_than_any_frame(scene, method):
    best_frame_psnr = max(psnr(frame, scene.sharp) for frame in scene.frames)
    assert psnr(fuse(scene.frames, method).image, scene.sharp) > best_frame_psnr + 2


def test_dtmstack_preserves_thin_wires():
    scene = builtin.scene(3, 10, (320, 240))
    error = np.abs(fuse(scene.frames).image.astype(int) - scene.sharp).max(2)
    assert np.mean(error[scene.wire_mask] > 30) < 0.05


@require_datasets("lytro")
@pytest.mark.parametrize("method", ["dtmstack", "dtmnet"])
def test_decision_map_keeps_lytro_fence_and_golf_club_connected(method):
    def label_foreground(name):
        index = fuse(datasets.load_stack("lytro", name), method, align=False).index
        _, labels = cv2.connectedComponents((index == 0).astype(np.uint8))
        return labels

    fence = label_foreground("05")
    foreground_labels = fence[fence > 0]
    assert np.mean(foreground_labels == np.bincount(foreground_labels).argmax()) > 0.97
    assert 0.1 < np.mean(fence > 0) < 0.35
    golfer = label_foreground("01")
    back_label = golfer[450, 250]
    club_head_label = golfer[305, 405]
    assert back_label == club_head_label != 0


@pytest.mark.parametrize("scale", [1, 16, 257, 1e-6, 1e6])
def test_dtmstack_selection_is_invariant_to_intensity_scale(scene, scale):
    dtype = np.uint16 if isinstance(scale, int) else np.float32
    stack = [frame.astype(dtype) * scale for frame in scene.frames]
    result = fuse(stack)
    assert np.mean(result.index == fuse(scene.frames).index) > 0.999
    assert result.image.max() <= np.max(stack)


@pytest.mark.parametrize(("dtype", "gain", "offset"), [("u2", 4, 30000), ("f4", 1, -128)])
def test_dtmstack_tolerates_a_large_or_negative_offset(scene, dtype, gain, offset):
    stack = [frame.astype(dtype) * gain + offset for frame in scene.frames]
    image = (fuse(stack).image.astype(float) - offset) / gain
    assert psnr(image, scene.sharp) > psnr(fuse(scene.frames).image, scene.sharp) - 1.5


def test_dtmstack_adds_no_halo_to_a_highlight_that_is_never_in_focus():
    light = np.full((200, 200), 0.05, np.float32)
    cv2.circle(light, (100, 100), 4, 3.0, -1)
    rng = np.random.default_rng(0)
    frames = []
    for radius in (0, 5, 10, 16, 24):
        view = scenes.apply_defocus(light, radius).clip(0, 1) ** (1 / 2.2) * 255
        noisy_view = view + rng.normal(0, 1, view.shape)
        frames.append(noisy_view.clip(0, 255).astype(np.uint8))
    sharp, *stack = frames
    for exact in (True, False):
        assert psnr(fuse(stack, exact=exact).image, sharp) > psnr(stack[0], sharp) - 0.3


def test_merge_votes_never_override_a_large_score_difference(monkeypatch):
    rng = np.random.default_rng(0)
    coarse_scores = rng.choice([-4.1, -30], (40, 40)).astype("f4")
    new_score = cv2.resize(coarse_scores, (256, 256))[None, None]
    best_context, new_context = rng.normal(0, 2, (2, 1, 8, 128, 128)).astype("f4")
    best_score = np.zeros_like(new_score)
    maps = best_score, best_context, new_score, new_context, np.ones_like(new_score)
    logit, *_ = dtmstack.load_steps().merge(*maps)
    assert (logit < 0).all()
    monkeypatch.setattr("mfif_core.networks.dtmstack.VOTE_LIMIT", 99)
    unlimited_logit, *_ = dtmstack.load_steps(WEIGHTS_DIRECTORY / "dtmstack.safetensors").merge(
        *maps
    )
    assert (unlimited_logit > 0).any()


def test_dtmstack_selection_is_coherent_in_a_textureless_area():
    rng = np.random.default_rng(0)
    stack = [rng.normal(150, 2, (256, 256, 3)).astype(np.uint8) for _ in range(4)]
    result = fuse(stack)
    assert np.mean(result.index[1:] != result.index[:-1]) < 0.1  # at random it would be 0.75
    assert result.image.std() < 1.02 * stack[0].std()


@pytest.mark.parametrize("noisy_index", [0, 2])
def test_dtmstack_prefers_smooth_detail_to_a_noisier_frame(noisy_index):
    rng = np.random.default_rng(1)
    texture = 120 + cv2.GaussianBlur(rng.normal(0, 600, (256, 256)), (0, 0), 8)
    frames = []
    for index in range(9):
        view = cv2.GaussianBlur(texture, (0, 0), 0.1 + 3.5 * abs(index - 7))
        noise = rng.normal(0, 2.6 if index == noisy_index else 2, view.shape)
        frames.append(np.rint(view + noise).astype("u1"))
    assert np.mean(fuse(frames, exact=True).index == noisy_index) < 0.02


def test_dtmstack_prefers_any_detail_to_a_black_reference_frame(scene):
    stack = [scene.frames[0], np.zeros_like(scene.sharp), scene.frames[2]]
    assert np.mean(fuse(stack, align=False).index == 1) < 0.1


def test_dtmstack_scores_large_frames_at_a_smaller_size(monkeypatch):
    scene = builtin.scene(1, 3, (403, 301), blur=10)
    full_size_psnr = psnr(fuse(scene.frames).image, scene.sharp)
    monkeypatch.setattr(dtmstack, "MAX_WORKING_PIXELS", 40_000)
    assert full_size_psnr - 2 < psnr(fuse(scene.frames).image, scene.sharp) != full_size_psnr


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("sway", [0, 2])
def test_dtmstack_aligns_large_frames_as_well_as_small_ones(monkeypatch, dtype, sway):
    """Their score maps are aligned, and their pixels are corrected window by window."""

    def get_uint8_image(result):
        return result.image.clip(0, 255).astype("u1")

    scene = builtin.scene(2, 5, (403, 301), moving=True, sway=sway)
    pairs = zip(scene.frames, [0.9, 1, 1, 0.8, 1], strict=True)
    stack = [(frame * gain).astype(dtype) for frame, gain in pairs]
    full_size = get_uint8_image(fuse(stack))
    monkeypatch.setattr(dtmstack, "MAX_WORKING_PIXELS", 40_000)
    result = fuse(stack)
    downsampled = get_uint8_image(result)
    frames_by_index = dict(aligned_frames(stack, result))
    aligned = [frames_by_index[index] for index in sorted(frames_by_index)]
    prealigned = get_uint8_image(fuse(aligned, align=False))
    if not sway:  # aligned copies do not carry the masks of local alignment
        assert psnr(downsampled, prealigned) > 34
    assert psnr(downsampled, full_size) > 32  # this includes the cost of scoring at half size
