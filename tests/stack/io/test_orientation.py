"""EXIF orientations are applied once, and wrong ones are corrected."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from mfif_core import read_stack


def apply_inverse_orientation(pixels, orientation):
    """Return the stored pixels that a viewer displays as `pixels` under `orientation`."""
    image = Image.fromarray(pixels)
    image.getexif()[Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    return np.array(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_fuse_command_applies_each_orientation_once(run_mfif, tmp_path, scene, suffix, orientation):
    paths = [tmp_path / f"{index}.{suffix}" for index in range(2)]
    options = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {}
    for path, frame_orientation in zip(paths, (orientation, 9 - orientation), strict=True):
        exif = Image.Exif()
        exif[Base.Orientation] = frame_orientation
        stored = apply_inverse_orientation(scene.sharp, frame_orientation)
        Image.fromarray(stored).save(path, exif=exif, **options)
    run_mfif("fuse", *paths, "-o", tmp_path / f"o.{suffix}")
    result = Image.open(tmp_path / f"o.{suffix}")
    assert result.getexif().get(Base.Orientation, 1) == 1
    assert np.abs(np.array(result, int) - scene.sharp).mean() < 3


@pytest.mark.parametrize("orientations", [(1, 6, 1), (1, 3, 1), (8, 6, 6), (3, 1, 1)])
def test_read_stack_corrects_wrong_orientation_tag(tmp_path, scene, orientations):
    for index, (frame, orientation) in enumerate(zip(scene.frames, orientations, strict=True)):
        exif = Image.Exif()
        exif[Base.Orientation] = orientation
        Image.fromarray(frame).save(tmp_path / f"f{index}.png", exif=exif)
    rotation_count = -1 if orientations[2] == 6 else 0
    expected = np.rot90(scene.frames, rotation_count, (1, 2))
    np.testing.assert_array_equal(list(read_stack(tmp_path)), expected)
