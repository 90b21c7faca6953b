"""Camera RAW through LibRaw, which the `raw` extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL.TiffTags import SHORT

from mfif_stack import pixels
from mfif_stack.errors import InputError, require_extra
from mfif_stack.io import exif
from mfif_stack.io.color_profiles import build_named_profile
from mfif_stack.io.page import Page
from mfif_stack.io.tags import Tags

#: The EXIF orientation of each value of LibRaw's `flip`.
_ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
#: The exponent and the toe slope of the sRGB curve (IEC 61966-2-1).
_SRGB_CURVE = (2.4, 12.92)


@contextmanager
def _open_raw(path: Path) -> Iterator[Any]:
    """Yield a `rawpy.RawPy`, and convert LibRaw's errors to InputError."""
    with require_extra(f"{path}, a camera RAW file,"):
        import rawpy
    try:
        with rawpy.RawPy() as raw, path.open("rb") as file:  # rawpy accepts only UTF-8 paths
            raw.open_buffer(file)
            yield raw
    except rawpy.LibRawFileUnsupportedError:
        raise InputError(f"{path} is not a camera RAW file that LibRaw supports") from None
    except rawpy.LibRawError as error:
        raise InputError(f"{path} cannot be read as camera RAW ({type(error).__name__})") from None


def read_pages(path: Path) -> list[Page]:
    """Read the header of a camera RAW file.

    Args:
        path: The file.

    Returns:
        One page of uint16 sRGB. It has EXIF tags if the file has a TIFF structure, as most do.

    Raises:
        InputError: rawpy is not installed, or LibRaw cannot read the file.
    """
    with _open_raw(path) as raw:
        sizes = raw.sizes
    with path.open("rb") as file:
        directory = exif.read_directory(file)
    photo_directory = exif.get_value(directory, exif.PHOTO)
    if photo_directory:  # the camera's color space setting applies only to its own JPEGs
        photo_directory.pop(exif.INTEROP, None)
        photo_directory[exif.COLOR_SPACE] = (SHORT, exif.SRGB)
    layout = pixels.Layout(sizes.height, sizes.width, pixels.RGB_CHANNEL_COUNT, "uint16")
    tags = Tags(directory, icc=build_named_profile("srgb"))
    orientation = _ORIENTATION_BY_FLIP[sizes.flip % len(_ORIENTATION_BY_FLIP)]
    return [Page.from_single_image(path, layout, partial(_decode_pixels, path), tags, orientation)]


def _decode_pixels(path: Path) -> NDArray:
    """Demosaic at a fixed gain, since an automatic gain would differ between frames."""
    with _open_raw(path) as raw:
        return raw.postprocess(
            output_bps=16,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            use_camera_wb=True,
            gamma=_SRGB_CURVE,
            user_flip=0,
        )
