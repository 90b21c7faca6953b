"""The metadata of an image, in a form that every format can store."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from PIL.TiffTags import ASCII, LONG, RATIONAL, SHORT

from mfif_stack import pixels
from mfif_stack.io import exif
from mfif_stack.io.exif import Directory

#: The value of a result's Software tag, which distinguishes it from the frames in its directory.
RESULT_SOFTWARE = b"mfif result"
#: The EXIF orientation of an image that needs no rotation or mirroring.
IDENTITY_ORIENTATION = 1
_ORIENTATIONS = range(1, 9)
_RESOLUTION_TAGS = (exif.X_RESOLUTION, exif.Y_RESOLUTION, exif.RESOLUTION_UNIT)
#: The number of each resolution unit in an inch. TIFF's default unit is the inch.
_UNITS_PER_INCH = {None: 1, exif.INCH: 1, exif.CENTIMETER: 2.54}
#: The exclusive limit of a resolution, in pixels per unit. Below it, pixels per centimeter fit
#: the 32-bit pixels per meter of a PNG's pHYs chunk.
_MAX_PIXELS_PER_UNIT = 4e7
#: The largest denominator of a resolution that is written as a TIFF rational.
_MAX_RESOLUTION_DENOMINATOR = 10_000
#: The bytes of an ICC header that name the profile's color space (ICC.1).
_ICC_COLOR_SPACE_FIELD = slice(16, 20)
_XMP_ORIENTATION_PATTERN = rb"""(tiff:Orientation\s*(?:=\s*["']|>))\d"""


@dataclass(frozen=True)
class Tags:
    """The metadata of one image. A field is empty if the file does not have it.

    Attributes:
        exif: The EXIF tags. They include a TIFF's descriptive tags and any format's resolution.
        xmp: The XMP packet.
        iptc: The IPTC-IIM records.
        icc: The ICC profile: the file's own, or one built from its other color metadata.
        png_color_chunks: The data of the gAMA, cHRM, sRGB and cICP chunks, by chunk name.
        comment: A JPEG's or PNG's comment.
    """

    exif: Directory = field(default_factory=dict)
    xmp: bytes = b""
    iptc: bytes = b""
    icc: bytes = b""
    png_color_chunks: dict[bytes, bytes] = field(default_factory=dict)
    comment: bytes = b""

    @property
    def is_result(self) -> bool:
        """Whether the Software tag marks the image as a result of mfif."""
        return exif.get_value(self.exif, exif.SOFTWARE) == RESULT_SOFTWARE

    @property
    def orientation(self) -> int:
        """The EXIF orientation, from 1 to 8."""
        return normalize_orientation(exif.get_value(self.exif, exif.ORIENTATION))

    @property
    def dpi(self) -> tuple[float, float] | None:
        """The pixels per inch along x and y, or None if the tags are absent or invalid."""
        x_resolution, y_resolution, unit = (
            exif.get_value(self.exif, tag) for tag in _RESOLUTION_TAGS
        )
        scale = _UNITS_PER_INCH.get(unit)
        if scale and _is_valid_resolution(x_resolution) and _is_valid_resolution(y_resolution):
            return float(x_resolution) * scale, float(y_resolution) * scale
        return None

    def build_result_tags(
        self, result_layout: pixels.Layout, frame_layout: pixels.Layout, *, cropped: bool
    ) -> Tags:
        """Adapt the tags of a frame to an image that was computed from it.

        Args:
            result_layout: The size and type of the result.
            frame_layout: The size and type of the frame, with its orientation applied.
            cropped: The result is a region of the frame, so the resolution remains valid.

        Returns:
            Tags with the result's size, the identity orientation and `RESULT_SOFTWARE`. They have
            no resolution if the result was resized, and no profile if it does not match the
            result's channels, as for a grayscale map of color frames.
        """
        photo_directory = dict(exif.get_value(self.exif, exif.PHOTO) or {})
        photo_directory[exif.WIDTH] = (LONG, result_layout.width)
        photo_directory[exif.HEIGHT] = (LONG, result_layout.height)
        directory = self.exif | {
            exif.SOFTWARE: (ASCII, RESULT_SOFTWARE),
            exif.ORIENTATION: (SHORT, IDENTITY_ORIENTATION),
            exif.PHOTO: (LONG, photo_directory),
        }
        result_size = (result_layout.height, result_layout.width)
        if not cropped and result_size != (frame_layout.height, frame_layout.width):
            for tag in _RESOLUTION_TAGS:
                directory.pop(tag, None)
        xmp = re.sub(_XMP_ORIENTATION_PATTERN, rb"\g<1>1", self.xmp)
        tags = replace(self, exif=directory, xmp=xmp)

        is_result_color = result_layout.channel_count >= pixels.RGB_CHANNEL_COUNT
        is_frame_color = frame_layout.channel_count >= pixels.RGB_CHANNEL_COUNT
        result_color_space = b"RGB " if is_result_color else b"GRAY"
        is_profile_compatible = self.icc[_ICC_COLOR_SPACE_FIELD] in (b"", result_color_space)
        if is_result_color == is_frame_color and is_profile_compatible:
            return tags
        return replace(tags, icc=b"", png_color_chunks={})


def _is_valid_resolution(value: Any) -> bool:
    """Return True if `value` is one positive rational number below `_MAX_PIXELS_PER_UNIT`."""
    return hasattr(value, "denominator") and 0 < value < _MAX_PIXELS_PER_UNIT


def normalize_orientation(value: Any) -> int:
    """Convert the value of an Orientation tag to a valid orientation.

    Args:
        value: The stored value, of any type; None if the tag is absent.

    Returns:
        `value` if it is from 1 to 8, else `IDENTITY_ORIENTATION`.
    """
    return int(value) if value in _ORIENTATIONS else IDENTITY_ORIENTATION


def build_resolution_tags(pixels_per_unit: Sequence[float], unit: int) -> Directory:
    """Build the tags that state a resolution.

    Args:
        pixels_per_unit: The resolution along x and y.
        unit: `exif.INCH`, `exif.CENTIMETER` or `exif.NO_UNIT`.

    Returns:
        The XResolution, YResolution and ResolutionUnit tags.
    """
    x_resolution, y_resolution = (
        Fraction(value).limit_denominator(_MAX_RESOLUTION_DENOMINATOR) for value in pixels_per_unit
    )
    return {
        exif.X_RESOLUTION: (RATIONAL, x_resolution),
        exif.Y_RESOLUTION: (RATIONAL, y_resolution),
        exif.RESOLUTION_UNIT: (SHORT, unit),
    }
