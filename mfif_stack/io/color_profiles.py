"""Build ICC profiles from the color metadata of EXIF and PNG, and compare profiles."""

from functools import cache
from io import BytesIO
from itertools import batched
from typing import Literal

from mfif_stack.io import exif

#: The length of an ICC profile's header, which contains the creation date (ICC.1).
ICC_HEADER_BYTES = 128
#: The CIE x and y of sRGB's white, red, green and blue, in the order of a PNG's cHRM chunk.
_SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
#: The gAMA value that the PNG specification pairs with sRGB.
_SRGB_GAMMA = 1 / 2.2
#: The absolute difference below which a gamma or a chromaticity coordinate equals sRGB's.
_SRGB_TOLERANCE = 0.002
#: The interoperability index by which the DCF standard marks Adobe RGB.
_ADOBE_RGB_INTEROP_INDEX = b"R03"


@cache
def build_named_profile(name: Literal["srgb", "adobergb"]) -> bytes:
    """Build the profile of a standard color space.

    Args:
        name: The color space, as imagecodecs names it.

    Returns:
        An RGB ICC profile.
    """
    from imagecodecs import cms_profile

    return cms_profile(name)


def build_exif_profile(directory: exif.Directory) -> bytes:
    """Build the profile of a JPEG that declares Adobe RGB in EXIF and embeds no profile.

    Args:
        directory: The EXIF tags of a JPEG. Viewers ignore this declaration in other formats.

    Returns:
        The Adobe RGB profile, or b"" if the tags do not declare Adobe RGB.
    """
    color_space = exif.get_value(directory, exif.PHOTO, exif.COLOR_SPACE)
    interop_index = exif.get_value(directory, exif.PHOTO, exif.INTEROP, exif.INTEROP_INDEX)
    has_adobe_index = color_space != exif.SRGB and interop_index == _ADOBE_RGB_INTEROP_INDEX
    if color_space == exif.ADOBE_RGB or has_adobe_index:
        return build_named_profile("adobergb")
    return b""


@cache
def build_png_profile(
    gamma: float | None, chromaticities: tuple[float, ...] | None, *, is_gray: bool
) -> bytes:
    """Build the profile that a PNG's gAMA and cHRM chunks describe.

    Args:
        gamma: The encoding exponent, such as 1 / 2.2. None or 0 selects sRGB's.
        chromaticities: The x and y of white, red, green and blue. None, or a tuple that contains
            a zero, selects sRGB's.
        is_gray: Build a grayscale profile, which has no primaries.

    Returns:
        An ICC profile, or b"" if the values equal sRGB's or there are not 8 chromaticities.
    """
    from imagecodecs import cms_profile

    gamma = gamma or _SRGB_GAMMA
    if not chromaticities or not all(chromaticities):
        chromaticities = _SRGB_CHROMATICITIES
    if len(chromaticities) != len(_SRGB_CHROMATICITIES):
        return b""
    pairs = zip((gamma, *chromaticities), (_SRGB_GAMMA, *_SRGB_CHROMATICITIES), strict=True)
    if all(abs(value - srgb_value) < _SRGB_TOLERANCE for value, srgb_value in pairs):
        return b""
    xyy_values: list[float] = []
    for x, y in batched(chromaticities, 2, strict=True):
        xyy_values += [x, y, 1.0]
    white_point = tuple(xyy_values[:3])
    if is_gray:
        return cms_profile("gray", whitepoint=white_point, gamma=1 / gamma)
    return cms_profile("rgb", whitepoint=white_point, primaries=xyy_values[3:], gamma=1 / gamma)


@cache
def compute_color_space_key(profile: bytes) -> bytes:
    """Compute a key that is equal for profiles that differ only in their headers.

    Args:
        profile: An ICC profile, or b"" for none.

    Returns:
        The profile without its header. Nonlinear sRGB gives b"", since viewers display an image
        without a profile as sRGB.
    """
    from PIL import ImageCms

    try:
        description = ImageCms.getProfileDescription(BytesIO(profile)).lower()
    except ImageCms.PyCMSError:
        description = ""
    if description.startswith("srgb") and "linear" not in description:
        return b""
    return profile[ICC_HEADER_BYTES:]
