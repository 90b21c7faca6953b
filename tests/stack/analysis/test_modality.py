"""The modality is inferred or given, and selects the same defaults in the command and the API."""

import numpy as np
import pytest
import tifffile
from helpers import write_tiff_frames
from stack_helpers import SHAPE

from mfif_core import InputError, fuse, read_stack
from mfif_experiments.render import builtin, scenes


@pytest.mark.parametrize("is_confocal", [True, False])
@pytest.mark.parametrize("camera_offset", [0, 100])
def test_fuse_keeps_the_brightness_of_smooth_fluorescent_objects(is_confocal, camera_offset):
    objects = [(3, 30, 30), (7, 30, 110), (10, 100, 60), (13, 110, 160), (5, 60, 170)]
    y, x = np.indices(SHAPE)
    volume = np.full((17, *SHAPE), 3.0)
    for z, row, column in objects:
        squared_distance = (y - row) ** 2 + (x - column) ** 2
        for index, plane in enumerate(volume):
            variance = 25 if is_confocal else 25 + 6 * (index - z) ** 2
            peak = np.exp(-((index - z) ** 2) / 4) if is_confocal else 25 / variance
            plane += 1500 * peak * np.exp(-squared_distance / (2 * variance))
    frames = (camera_offset + np.random.default_rng(0).poisson(volume)).astype("u2")
    result = fuse(frames)
    assert result.plan.modality in ("fluorescence", "sections")
    image = result.image
    for _, row, column in objects:
        assert image[row - 1 : row + 2, column - 1 : column + 2].mean() > camera_offset + 1300


@pytest.mark.parametrize(("is_flat", "camera_offset"), [(False, 0), (True, 0), (True, 100)])
def test_fuse_keeps_the_signal_of_optical_sections(is_flat, camera_offset):
    rng = np.random.default_rng(1)
    light = 300 + 6.0 * builtin.load_photograph("gravel")[:120, :160, 0]
    depth = np.full((120, 1), 3.0) if is_flat else np.linspace(0, 11, 120)[:, None]
    frames = []
    for index in range(12):
        section = light * np.exp(-0.5 * ((depth - index) / 1.3) ** 2)
        radii = abs(depth - index) + np.zeros_like(section)
        view = scenes.apply_defocus(section[..., None].astype("f4"), radii)[..., 0]
        counts = rng.poisson(view.clip(0) + 4)
        frames.append((camera_offset + counts).astype("u2"))
    result = fuse(frames)
    assert result.image.mean() - camera_offset > 0.8 * light.mean()
    assert not result.plan.notes


@pytest.mark.parametrize("modality", [None, "photograph", "microscopy", "fluorescence", "sections"])
@pytest.mark.parametrize("is_imagej", [False, True])
def test_command_and_api_give_the_same_pixels(tmp_path, run_mfif, scene, modality, is_imagej):
    frames = np.array(scene.frames)[..., 1]
    path = write_tiff_frames(tmp_path / "frames", frames)
    if is_imagej:
        path = tmp_path / "stack.tif"
        tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "ZYX"})
    options = ["--modality", modality] if modality else []
    stdout = run_mfif("fuse", path, "-o", tmp_path / "out.tif", *options)
    expected_modality = modality or ("microscopy" if is_imagej else "photograph")
    assert f"modality: {expected_modality}" in stdout
    image = fuse(read_stack(path), modality=modality).image
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), image)
    assert (image == frames).any(0).all() == (expected_modality != "photograph")


def test_fuse_rejects_an_unknown_modality(scene):
    with pytest.raises(InputError, match="photograph, microscopy, fluorescence, sections"):
        fuse(scene.frames, modality="confocal")
