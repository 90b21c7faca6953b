"""The files that `mfif depth` writes, and the arguments that it rejects."""

import numpy as np
import pytest
import tifffile
from helpers import write_tiff_frames
from PIL import Image, ImageCms

from mfif_core import depth_from_focus


def test_depth_command_writes_outputs_and_excludes_them_from_later_inputs(
    run_mfif, stack_directory, scene
):
    depth_path = stack_directory / "d.tif"
    uncertainty_path = stack_directory / "u.tif"
    preview_path = stack_directory / "p.png"
    arguments = ["-o", depth_path, "--uncertainty", uncertainty_path, "--preview", preview_path]
    arguments += ["--distances", "0.2,0.3,0.9"]
    expected = depth_from_focus(scene.frames, [0.2, 0.3, 0.9])
    for options in ([], ["--overwrite", "--fill"]):
        assert "from 3 frames" in run_mfif("depth", stack_directory, *arguments, *options)
        expected_depth = np.where(expected.known | ("--fill" in options), expected.depth, np.nan)
        np.testing.assert_array_equal(tifffile.imread(depth_path), expected_depth)
        np.testing.assert_array_equal(tifffile.imread(uncertainty_path), expected.uncertainty)
    assert Image.open(preview_path).mode == "RGB"
    fused_path = stack_directory / "sharp.png"
    assert "fused 3 frames" in run_mfif("fuse", stack_directory, "-o", fused_path)


def test_depth_command_copies_tags_but_not_color_profile(run_mfif, tmp_path, scene):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = [(271, "s", 0, "Maker", True)]
    input_directory = write_tiff_frames(
        tmp_path / "shots", scene.frames, iccprofile=profile, extratags=tags
    )
    run_mfif("depth", input_directory, "-o", tmp_path / "d.tif")
    with tifffile.TiffFile(tmp_path / "d.tif") as file:
        assert file.pages[0].tags["Make"].value == "Maker"
        assert file.pages[0].iccprofile is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "d.png"], "only a .tif holds floats"),
        (["-o", "d.tif", "--uncertainty", "u.jpg"], "only a .tif holds floats"),
        (["-o", "d.tif", "--uncertainty", "d.tif"], "different files"),
        (["-o", "d.tif", "--uncertainty", "u.tif", "--method", "rdf"], "gives no --uncertainty"),
        (["-o", "d.tif", "--preview", "shots/f2.png", "--overwrite"], "never overwritten"),
        (["-o", "d.tif", "--distances", "1,2"], "2 distances for 3 frames"),
        (["-o", "d.tif", "--distances", "0,5,1,5,2,5"], "decimal comma"),
        (["-o", "d.tif", "--distances", "focus.txt"], "focus.txt: No such file"),
        (["-o", "d.tif", "--distances", "shots/f1.png"], "not a list of distances"),
    ],
)
def test_depth_command_rejects_invalid_arguments_without_writing(
    run_rejected_command, stack_directory, monkeypatch, arguments, message
):
    monkeypatch.chdir(stack_directory.parent)
    assert message in run_rejected_command("depth", stack_directory, *arguments)
