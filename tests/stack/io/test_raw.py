"""Camera RAW files are demosaiced at a fixed gain."""

import sys
from io import BytesIO

import numpy as np
import pytest
import tifffile
from io_helpers import RGB_IMAGE
from PIL import Image, ImageCms

from mfif_core import read_stack

#: DNGVersion, Make and Model, as tifffile's `extratags`.
CAMERA_TAGS = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Maker"), (272, "s", 0, "Model")]
#: CFARepeatPatternDim, CFAPattern (RGGB) and WhiteLevel.
SENSOR_TAGS = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "I", 1, 4095)]


def write_dng(path, mosaic):
    """Write a minimal DNG with the 12-bit Bayer values `mosaic`."""
    tags = CAMERA_TAGS + SENSOR_TAGS
    tifffile.imwrite(path, mosaic.astype("u2"), photometric="cfa", extratags=tags, metadata=None)


def test_raw_files_decode_at_fixed_gain_or_report_cause(
    run_mfif, run_rejected_command, tmp_path, scene, output_path, monkeypatch
):
    directory = tmp_path / "raw"
    directory.mkdir()
    for index, gain in enumerate((4, 2)):
        write_dng(directory / f"f{index}.dng", scene.frames[index][..., 1].astype(int) * gain)
    bright_frame, dim_frame = read_stack(directory)
    assert (bright_frame.dtype, bright_frame.shape) == (np.uint16, (160, 200, 3))
    assert bright_frame.mean() > 1.25 * dim_frame.mean()
    run_mfif("fuse", directory, "-o", output_path)
    assert tifffile.imread(output_path).dtype == np.uint16
    profile = Image.open(output_path).info["icc_profile"]
    assert "sRGB" in ImageCms.getProfileDescription(BytesIO(profile))
    output_path.unlink()
    (directory / "f1.dng").write_bytes(b"not raw")
    assert "f1.dng" in run_rejected_command("fuse", directory, "-o", output_path)
    monkeypatch.setitem(sys.modules, "rawpy", None)
    assert "'raw' extra" in run_rejected_command("fuse", directory, "-o", output_path)


@pytest.mark.parametrize("suffix", ["KDC", "dcr", "tif"])
def test_read_stack_decodes_raw_data_instead_of_thumbnail(tmp_path, suffix):
    for name in "ab":
        with tifffile.TiffWriter(tmp_path / f"{name}.{suffix}") as file:
            file.write(RGB_IMAGE, subifds=1, subfiletype=1, extratags=CAMERA_TAGS, metadata=None)
            mosaic = np.full((120, 160), 1000, "u2")
            file.write(mosaic, photometric="cfa", extratags=SENSOR_TAGS, metadata=None)
    frame = read_stack(tmp_path)[0]
    assert (frame.shape, frame.dtype) == ((120, 160, 3), np.uint16)
