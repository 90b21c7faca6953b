"""The option --crop of `mfif depth`."""

import numpy as np
import pytest
import tifffile
from helpers import render_tilted_plane, write_tiff_frames

from mfif_core import depth_from_focus


def test_depth_command_crops_outputs_to_common_area(run_mfif, tmp_path):
    frames = render_tilted_plane(5, (128, 208))[0]
    frames = [frame[:, 4 * index : 4 * index + 192] for index, frame in enumerate(frames)]
    outputs = ["-o", tmp_path / "d.tif", "--uncertainty", tmp_path / "u.tif"]
    run_mfif("depth", write_tiff_frames(tmp_path / "in", frames), *outputs, "--crop", "--fill")
    expected = depth_from_focus(frames)
    depth = tifffile.imread(tmp_path / "d.tif")
    assert depth.shape == pytest.approx((128, 176), abs=4)
    np.testing.assert_array_equal(depth, expected.depth[expected.common_area])
    assert tifffile.imread(tmp_path / "u.tif").shape == depth.shape
