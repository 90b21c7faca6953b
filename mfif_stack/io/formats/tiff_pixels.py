"""Decode one TIFF page, and predict the decoded size and type from its header."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from mfif_stack import pixels
from mfif_stack.io import logs
from mfif_stack.io.read_errors import build_unsupported_error

_GRAYSCALE_MODELS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
#: tifffile returns other color models, such as CMYK, as stored. OpenImageIO converts them.
_DIRECT_MODELS = (*_GRAYSCALE_MODELS, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_ALPHA_KINDS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GRAY_ALPHA_SAMPLE_COUNT = 2
_BITS_PER_BYTE = 8
#: A ColorMap tag has 16-bit entries (TIFF 6.0), but some writers store values up to this one.
_MAX_8_BIT_PALETTE_VALUE = 255


def check_supported(header: Any, name: str) -> None:
    """Check that a decoder exists for a page.

    Args:
        header: The TiffPage.
        name: The name of the page, for the error message.

    Raises:
        InputError: The page is a volume, or its sample type or compression is unsupported.
    """
    if header.imagedepth > 1:
        raise build_unsupported_error(name, "a volume in one page")
    if header.dtype is None:
        raise build_unsupported_error(name, f"samples of {header.bitspersample} bits")
    is_compressed = header.compression != tifffile.COMPRESSION.NONE
    if is_compressed and header.compression not in tifffile.TIFF.DECOMPRESSORS:
        compression = getattr(header.compression, "name", header.compression)
        raise build_unsupported_error(name, f"compression {compression}")


def has_channel_samples(header: Any) -> bool:
    """Detect a page whose samples are separate channels.

    Args:
        header: The TiffPage.

    Returns:
        True if the page is grayscale and has several samples, other than one with its alpha.
    """
    sample_count = header.samplesperpixel
    is_gray_with_alpha = sample_count == len(select_samples(header)) == _GRAY_ALPHA_SAMPLE_COUNT
    return header.photometric in _GRAYSCALE_MODELS and sample_count > 1 and not is_gray_with_alpha


def select_samples(header: Any) -> list[int]:
    """Select the samples that become the channels of a frame.

    Args:
        header: The TiffPage.

    Returns:
        The indices of the color samples, and of the first sample that is marked as alpha.
    """
    sample_count = header.samplesperpixel
    if header.photometric not in _DIRECT_MODELS:
        return list(range(sample_count))
    is_rgb = header.photometric == PHOTOMETRIC.RGB
    color_count = min(pixels.RGB_CHANNEL_COUNT if is_rgb else 1, sample_count)
    if is_rgb and sample_count == pixels.RGBA_CHANNEL_COUNT and not header.extrasamples:
        return list(range(sample_count))  # OpenCV writes RGBA without the ExtraSamples tag
    kinds = zip(range(color_count, sample_count), header.extrasamples, strict=False)
    alpha_indices = [index for index, kind in kinds if kind in _ALPHA_KINDS]
    return [*range(color_count), *alpha_indices[:1]]


def get_layout(header: Any, sample_indices: list[int], *, has_acquisition: bool) -> pixels.Layout:
    """Predict the result of `decode_page`.

    Args:
        header: The TiffPage.
        sample_indices: The samples to decode.
        has_acquisition: The page is a microscope's, so a palette is a display LUT.

    Returns:
        The size and type before the orientation is applied.
    """
    channel_count = len(sample_indices)
    if _has_color_palette(header, has_acquisition) or header.photometric == PHOTOMETRIC.SEPARATED:
        channel_count = pixels.RGB_CHANNEL_COUNT
    dtype = "uint8" if header.dtype == bool else header.dtype.name
    return pixels.Layout(header.imagelength, header.imagewidth, channel_count, dtype)


def _has_color_palette(header: Any, has_acquisition: bool) -> bool:
    """Return True if the page has a palette that defines its colors, and is not a display LUT."""
    if header.photometric != PHOTOMETRIC.PALETTE:
        return False
    if header.bitspersample == _BITS_PER_BYTE:
        return not has_acquisition
    return header.bitspersample < _BITS_PER_BYTE


def _is_decoded_by_tifffile(header: Any) -> bool:
    """Return False for the color models and bit depths that need OpenImageIO."""
    is_jpeg = header.compression == tifffile.COMPRESSION.JPEG  # its decoder converts YCbCr to RGB
    is_direct = header.photometric in _DIRECT_MODELS
    is_direct |= is_jpeg and header.photometric == PHOTOMETRIC.YCBCR
    bit_count = header.bitspersample  # a tuple if it differs between samples
    return is_direct and isinstance(bit_count, int) and bit_count >= _BITS_PER_BYTE


def read_header(file: Any, offset: int) -> Any:
    """Read one page header, without following the chain of pages.

    Args:
        file: The open TiffFile.
        offset: The byte offset of the header.

    Returns:
        A TiffPage.
    """
    file.filehandle.seek(offset)
    return tifffile.TiffPage(file, 0)


def decode_page(
    path: Path,
    header_offset: int,
    page_index: int,
    data_shift: int,
    sample_indices: list[int],
    *,
    has_acquisition: bool,
) -> NDArray:
    """Decode one plane.

    Args:
        path: The file.
        header_offset: The byte offset of the header that describes the plane.
        page_index: The index of that header in the file, which OpenImageIO needs.
        data_shift: The bytes from the header's pixels to the plane's, in a contiguous series.
        sample_indices: The samples to keep.
        has_acquisition: The page is a microscope's, so no display LUT or inversion is applied.

    Returns:
        An array of shape (height, width, channels), with straight alpha.
    """
    with logs.capture_logs("tifffile"), tifffile.TiffFile(path) as file:
        header = read_header(file, header_offset)
        if not _is_decoded_by_tifffile(header):
            from mfif_stack.io.formats import openimageio

            return openimageio.decode_pixels(path, page_index)
        header.dataoffsets = tuple(start + data_shift for start in header.dataoffsets)
        stored = header.asarray(squeeze=False)
        image = np.moveaxis(stored, 0, -1).reshape(header.imagelength, header.imagewidth, -1)
        if _has_color_palette(header, has_acquisition):
            palette = header.colormap.T
            if palette.max() > _MAX_8_BIT_PALETTE_VALUE:
                palette = palette >> _BITS_PER_BYTE
            return palette.astype(np.uint8)[image[..., 0]]
    if len(sample_indices) < image.shape[2]:
        image = image[..., sample_indices]
    if header.photometric == PHOTOMETRIC.MINISWHITE and not has_acquisition:
        _invert_colors(image, header.bitspersample)
    return _normalize_alpha(image, header) if pixels.has_alpha(image) else image


def _invert_colors(image: NDArray, bit_count: int) -> None:
    """Convert integers in which zero is white to ones in which it is black, in place."""
    colors = pixels.get_color_channels(image)
    if image.dtype.kind == "u":
        np.subtract(2**bit_count - 1, colors, out=colors)
    elif image.dtype.kind == "i":
        np.invert(colors, out=colors)


def _normalize_alpha(image: NDArray, header: Any) -> NDArray:
    """Return straight alpha over the full range of the type. The colors are not rescaled."""
    if image.dtype.kind == "u" and header.bitspersample < _BITS_PER_BYTE * image.itemsize:
        scale = pixels.get_max_value(image) / (2**header.bitspersample - 1)
        image[..., -1] = np.rint(image[..., -1] * scale)
    alpha_kinds = [kind for kind in header.extrasamples if kind in _ALPHA_KINDS]
    if alpha_kinds[:1] == [EXTRASAMPLE.ASSOCALPHA]:
        return pixels.unpremultiply_declared_alpha(image)
    return image
