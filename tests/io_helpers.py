"""Sample arrays and file helpers for the tests in stack/io."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base

from mfif_core import read_hyperstack, read_stack, write_image

PLANE = np.random.default_rng(0).integers(256, size=(24, 32), dtype="u1")
RGB_IMAGE = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype="u1")
_BASE_PLANE = np.random.default_rng(0).integers(900, size=(24, 32), dtype="u2")
_PLANE_OFFSETS = 100 * np.arange(30, dtype="u2").reshape(3, 2, 5, 1, 1)
#: Axes T, C, Z, Y, X. The planes are equal except for an offset that identifies each.
HYPERSTACK = _BASE_PLANE + _PLANE_OFFSETS


def read_hyperstack_array(source):
    """Decode all planes of `source` into an array with the axes T, C, Z, Y, X."""
    time_points = []
    for channels in read_hyperstack(source):
        time_points.append([list(stack) for stack in channels])
    return np.array(time_points)


def convert_to_srgb(profile, color):
    """Return the sRGB value of an 8-bit RGB `color` in the ICC `profile`."""
    pixel = Image.new("RGB", (1, 1), color)
    srgb = ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(pixel, BytesIO(profile), srgb).getpixel((0, 0))


def write_result_with_tags(directory, image, source_suffix, suffix, **save_options):
    """Save `image` with Pillow, and return the path of a result that inherits that file's tags."""
    frame_path = directory / f"frame.{source_suffix}"
    result_path = directory / f"o.{suffix}"
    Image.fromarray(image).save(frame_path, **save_options)
    write_image(result_path, image, like=read_stack([frame_path] * 3))
    return result_path


def write_tagged_frames(directory, frames, profiles, suffix="jpg"):
    """Write frames whose ICC profiles are `profiles`, and whose EXIF tags contain their number."""
    directory.mkdir()
    for number, (frame, profile) in enumerate(zip(frames, profiles, strict=True), 1):
        exif = Image.Exif()
        exif[Base.Make] = "Maker"
        exif[Base.Model] = f"Model {number}"
        exif[IFD.Exif] = {
            Base.ISOSpeedRatings: 100 * number,
            Base.DateTimeOriginal: f"2026:05:0{number} 10:00:00",
        }
        path = directory / f"f{number}.{suffix}"
        Image.fromarray(frame).save(path, exif=exif.tobytes(), icc_profile=profile)
    return directory


def build_profile(name):
    """Return an sRGB profile in whose description the four letters `name` replace "sRGB"."""
    data = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return data.replace("sRGB".encode("utf-16-be"), name.encode("utf-16-be"))
