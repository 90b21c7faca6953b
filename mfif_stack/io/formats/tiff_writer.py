"""Write an uncompressed TIFF. Pillow serializes its tags, because tifffile cannot write EXIF."""

from typing import IO

from numpy.typing import NDArray
from PIL import TiffImagePlugin as tiff
from PIL.TiffTags import BYTE, LONG, LONG8, SHORT, UNDEFINED

from mfif_stack import pixels
from mfif_stack.io import exif
from mfif_stack.io.tags import Tags

#: More pixel data than this needs BigTIFF, which fewer programs read. It is the range of a 32-bit
#: offset, less 64 MiB for the metadata.
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**26
#: The size of a strip. A strip has at least one row, so it can be larger.
_STRIP_BYTES = 2**18
# Tag values from TIFF 6.0.
_SAMPLE_FORMAT_BY_DTYPE_KIND = {"u": 1, "i": 2, "f": 3}
_NO_COMPRESSION = 1
_CONTIGUOUS_SAMPLES = 1
_PHOTOMETRIC_MINISBLACK = 1
_PHOTOMETRIC_RGB = 2
_UNASSOCIATED_ALPHA = 2


def write_file(
    file: IO[bytes], image: NDArray, tags: Tags, overrides: exif.Directory | None = None
) -> None:
    """Write a little-endian TIFF of one page.

    Args:
        file: The output stream.
        image: Contiguous integers or floats, of shape (height, width, 1 to 4).
        tags: The metadata. Its comment and PNG chunks are not written.
        overrides: Tags that take precedence over `tags` and over the layout tags.
    """
    is_bigtiff = image.nbytes > MAX_CLASSIC_TIFF_BYTES
    directory = tags.exif | _build_layout_tags(image, is_bigtiff=is_bigtiff)
    if tags.xmp:
        directory[tiff.XMP] = (BYTE, tags.xmp)
    if tags.iptc:
        directory[tiff.IPTC_NAA_CHUNK] = (UNDEFINED, tags.iptc)
    if tags.icc:
        directory[tiff.ICCPROFILE] = (UNDEFINED, tags.icc)
    directory |= overrides or {}
    header = exif.BIGTIFF_HEADER if is_bigtiff else exif.TIFF_HEADER
    file.write(exif.serialize_directory(directory, header))
    little_endian_image = image.astype(image.dtype.newbyteorder("<"), copy=False)
    file.write(little_endian_image.data)


def _build_layout_tags(image: NDArray, *, is_bigtiff: bool) -> exif.Directory:
    """Return the tags that describe the size, the type and the strips of `image`."""
    height, width, channel_count = image.shape
    row_bytes = image[0].nbytes
    rows_per_strip = max(_STRIP_BYTES // row_bytes, 1)
    strip_bytes = rows_per_strip * row_bytes
    strip_offsets = tuple(range(0, image.nbytes, strip_bytes))  # Pillow adds the tags' length
    strip_sizes = tuple(min(strip_bytes, image.nbytes - offset) for offset in strip_offsets)
    sample_format = _SAMPLE_FORMAT_BY_DTYPE_KIND[image.dtype.kind]
    is_color = channel_count >= pixels.RGB_CHANNEL_COUNT
    photometric = _PHOTOMETRIC_RGB if is_color else _PHOTOMETRIC_MINISBLACK
    directory: exif.Directory = {
        tiff.IMAGEWIDTH: (LONG, width),
        tiff.IMAGELENGTH: (LONG, height),
        tiff.BITSPERSAMPLE: (SHORT, (8 * image.itemsize,) * channel_count),
        tiff.SAMPLEFORMAT: (SHORT, (sample_format,) * channel_count),
        tiff.SAMPLESPERPIXEL: (SHORT, channel_count),
        tiff.COMPRESSION: (SHORT, _NO_COMPRESSION),
        tiff.PLANAR_CONFIGURATION: (SHORT, _CONTIGUOUS_SAMPLES),
        tiff.PHOTOMETRIC_INTERPRETATION: (SHORT, photometric),
        tiff.ROWSPERSTRIP: (LONG, rows_per_strip),
        tiff.STRIPOFFSETS: (LONG8 if is_bigtiff else LONG, strip_offsets),
        tiff.STRIPBYTECOUNTS: (LONG, strip_sizes),
    }
    if pixels.has_alpha(image):
        directory[tiff.EXTRASAMPLES] = (SHORT, _UNASSOCIATED_ALPHA)
    return directory
