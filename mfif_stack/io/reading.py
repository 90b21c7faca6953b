"""Open one image file: detect its format, and dispatch to that format's module."""

import re
import threading
import warnings
from importlib import import_module
from pathlib import Path

from numpy.typing import NDArray

from mfif_stack.errors import InputError
from mfif_stack.io.page import Page
from mfif_stack.io.read_errors import DECODER_ERRORS, build_read_error

#: The suffixes of camera RAW files.
RAW_SUFFIXES = {
    ".3fr", ".arw", ".bay", ".cr2", ".cr3", ".crw", ".dcr", ".dcs", ".dng", ".erf", ".fff",
    ".gpr", ".iiq", ".k25", ".kdc", ".mdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf",
    ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f",
}  # fmt: skip
#: The suffixes of all other readable formats.
IMAGE_SUFFIXES = {
    ".avif", ".bmp", ".exr", ".heic", ".heif", ".hif", ".jp2", ".jpeg", ".jpg", ".jxl",
    ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
}  # fmt: skip
#: The number of leading bytes that identify a format. WebP's signature is the longest.
_SIGNATURE_BYTES = 12
#: The leading bytes of the files that each module of `formats` reads. A suffix is often wrong.
_SIGNATURE_BY_READER = {
    "jpeg": rb"\xff\xd8",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp_heif": rb"(?s)RIFF....WEBP|....ftyp",
}
#: JPEG, AVIF and HEIC, and WebP without the VP8L chunk of its lossless mode.
_LOSSY_SIGNATURE = rb"(?s)\xff\xd8|....ftyp|RIFF....WEBP(?!.*VP8L)"
#: The number of leading bytes that are searched for that chunk.
_LOSSY_SEARCH_BYTES = 4096
#: `warnings.catch_warnings` is not thread-safe: concurrent blocks could leave the filters changed.
_WARNING_FILTER_LOCK = threading.Lock()


def read_pages(path: Path) -> list[Page]:
    """Read the headers of a file without decoding its pixels.

    Args:
        path: An image file of any supported format.

    Returns:
        One page for each plane of a TIFF, else one page. For a member of a multi-file set, the
        planes in the other members are included.

    Raises:
        InputError: The file is missing, empty, damaged or unsupported, or its size or type is not
            that of a frame.
    """
    if not path.is_file():
        cause = "not a file" if path.exists() else "no such file or directory"
        raise InputError(f"{path}: {cause}")
    reader = import_module(f"mfif_stack.io.formats.{_select_reader(path)}")
    try:
        # Pillow warns about each tag that it skips.
        with _WARNING_FILTER_LOCK, warnings.catch_warnings(action="ignore"):
            pages: list[Page] = reader.read_pages(path)
            _ = pages[0].tags  # fills the cache while warnings are ignored
        for page in pages:
            page.layout.validate(page.name)
    except InputError:
        raise
    except DECODER_ERRORS as error:
        raise build_read_error(path, error) from None
    return pages


def _select_reader(path: Path) -> str:
    """Return the name of the module of `formats` that reads `path`."""
    with path.open("rb") as file:
        header = file.read(_SIGNATURE_BYTES)
    if not header:
        raise InputError(f"{path} is empty")
    if path.suffix.lower() in RAW_SUFFIXES:
        return "raw"
    for reader_name, signature in _SIGNATURE_BY_READER.items():
        if re.match(signature, header):
            return reader_name
    return "openimageio"


def read_image(path: str | Path) -> NDArray:
    """Read a file that contains one image.

    Args:
        path: An image file of any supported format.

    Returns:
        An array of shape (height, width) or (height, width, 2 to 4) in the file's own type, with
        its orientation applied and straight alpha.

    Raises:
        InputError: The file cannot be read, or does not contain exactly one image.
    """
    pages = [page for page in read_pages(Path(path)) if page.path == Path(path)]
    if len(pages) != 1:
        raise InputError(f"{path} contains {len(pages)} images; expected 1")
    return pages[0].read_image()


def is_lossy(path: Path) -> bool:
    """Detect lossy compression from the leading bytes of a file.

    Args:
        path: An existing file.

    Returns:
        True for JPEG, AVIF, HEIC and lossy WebP.
    """
    with path.open("rb") as file:
        header = file.read(_LOSSY_SEARCH_BYTES)
    return re.match(_LOSSY_SIGNATURE, header) is not None
