"""Frames that do not belong to a stack are excluded, and an unsuitable one is not the reference."""

import numpy as np
import pytest
from helpers import render_tilted_plane, write_tiff_frames
from stack_helpers import add_sensor_noise, render_blurred_middle

from mfif_core import depth_from_focus, fuse, read_stack
from mfif_core.cli.main import main
from mfif_core.metrics.truth import psnr

FRAMES, SHARP, DEPTH = render_tilted_plane(12)


def test_analysis_excludes_and_reports_an_all_in_focus_frame(tmp_path, capfd):
    directory = write_tiff_frames(tmp_path / "frames", [SHARP, *FRAMES])
    assert main(["depth", str(directory), "-o", str(tmp_path / "depth.tif")]) == 0
    assert "already sharp everywhere: f1.tif" in capfd.readouterr().err
    assert np.abs(depth_from_focus(read_stack(directory)).depth - DEPTH).mean() < 0.4


@pytest.mark.parametrize("index", [0, 3, 5, 6])
@pytest.mark.parametrize("gain", [1 / 8, 0.6, 1.3])
def test_fuse_corrects_or_excludes_a_frame_with_another_exposure(index, gain):
    frames = [frame // 4 * 3 for frame in FRAMES[:11]]
    expected = fuse(frames).image
    frames[index] = (frames[index] * gain).round().astype(np.uint8)
    result = fuse(frames)
    assert psnr(result.image, expected) > 33
    assert (f"frame {index}" in "".join(result.plan.notes)) == (gain < 0.5)


@pytest.mark.parametrize("index", [0, 5])
def test_analysis_excludes_and_reports_a_lighting_outlier(index):
    frames = [frame // 2 + 60 for frame in render_tilted_plane(11, (200, 300))[0]]
    expected = fuse(frames).image
    shading = np.linspace(0.6, 1.35, 200)[:, None, None]
    frames[index] = (frames[index] * shading).astype(np.uint8)
    frames[index][..., 2] = frames[index][::-1, :, 2].mean(1, keepdims=True) + 50
    result = fuse(frames)
    assert result.plan.notes == (f"left out as lit unlike the other frames: frame {index}",)
    assert psnr(result.image, expected) > 33


def test_analysis_does_not_choose_a_wholly_blurred_reference():
    assert fuse(add_sensor_noise(render_blurred_middle())).reference <= 3
