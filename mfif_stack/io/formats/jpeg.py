"""JPEG: Pillow reads the metadata and encodes; simplejpeg decodes, since it reports corruption."""

import re
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from mfif_stack import pixels
from mfif_stack.io import exif
from mfif_stack.io.color_profiles import build_exif_profile
from mfif_stack.io.page import Page
from mfif_stack.io.tags import Tags, build_resolution_tags

#: The quality of written files on libjpeg's scale; the highest that Pillow recommends.
_QUALITY = 95
#: The largest metadata block: the 16-bit length of a segment, less room for its identifier.
_MAX_SEGMENT_BYTES = 65_500
#: The exclusive limit of the 16-bit density fields of JFIF, in pixels per inch.
_MAX_DPI = 2**16
#: The ratio of the largest 16-bit value to the largest 8-bit value.
_UINT16_PER_UINT8 = 257
#: The identifier of the IPTC block among Photoshop's image resources.
_IPTC_RESOURCE_ID = 0x0404
_APP13_MARKER = b"\xff\xed"
#: The libjpeg warnings that mean lost pixels. Viewers ignore its other warnings.
_DATA_LOSS_PATTERN = re.compile(
    "premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE
)


class _JpegFile(JpegImageFile):
    """Instantiated directly, because the pixel limit of `Image.open` is below `MAX_PIXELS`."""

    def _read_dpi_from_exif(self) -> None:
        """Do nothing: Pillow's method rejects the whole file if the resolution tag is malformed."""


def read_pages(path: Path) -> list[Page]:
    """Read the header of a JPEG file.

    Args:
        path: The file.

    Returns:
        One page of uint8, grayscale or RGB. CMYK is converted to RGB.
    """
    with _JpegFile(path) as file:
        info = file.info
        channel_count = min(file.layers, pixels.RGB_CHANNEL_COUNT)
        layout = pixels.Layout(file.height, file.width, channel_count, "uint8")
    directory = exif.parse_directory(info.get("exif", b""))
    if info.get("jfif_unit") and "dpi" in info:
        directory = build_resolution_tags(info["dpi"], exif.INCH) | directory
    tags = Tags(
        directory,
        xmp=info.get("xmp", b""),
        iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE_ID, b""),
        icc=info.get("icc_profile") or build_exif_profile(directory),
        comment=info.get("comment", b""),
    )
    decode_pixels = partial(_decode_pixels, path, channel_count)
    return [Page.from_single_image(path, layout, decode_pixels, tags)]


def _decode_pixels(path: Path, channel_count: int) -> NDArray:
    """Decode the file, tolerating the warnings that do not mean lost pixels."""
    is_color = channel_count == pixels.RGB_CHANNEL_COUNT
    try:
        return simplejpeg.decode_jpeg(path.read_bytes(), "RGB" if is_color else "GRAY")
    except ValueError as error:
        if _DATA_LOSS_PATTERN.search(str(error)):
            raise
    # simplejpeg stops at the first warning. Pillow continues, and still detects a truncated file.
    with _JpegFile(path) as file:
        return np.array(file.convert("RGB" if is_color else "L"))


def write_file(file: IO[bytes], image: NDArray, tags: Tags) -> None:
    """Write an 8-bit JPEG without chroma subsampling.

    Args:
        file: The output stream.
        image: uint8 or uint16, of shape (height, width, 1 or 3).
        tags: The metadata. Blocks and EXIF tags that exceed a segment are omitted.
    """
    if image.dtype == np.uint16:
        image = pixels.saturate_cast(image / np.float32(_UINT16_PER_UINT8), np.dtype(np.uint8))
    if image.shape[2] == 1:
        image = image[..., 0]
    encoded = BytesIO()  # Pillow does not report a full disk when it writes to a file itself
    Image.fromarray(image).save(
        encoded,
        "JPEG",
        quality=_QUALITY,
        subsampling="4:4:4",
        dpi=tags.dpi if tags.dpi and max(tags.dpi) < _MAX_DPI else (0, 0),
        exif=_build_exif_segment(tags.exif),
        icc_profile=tags.icc,
        xmp=_drop_oversized_block(tags.xmp),
        comment=_drop_oversized_block(tags.comment),
        extra=_build_iptc_segment(_drop_oversized_block(tags.iptc)),
    )
    file.write(encoded.getbuffer())


def _drop_oversized_block(data: bytes) -> bytes:
    """Return `data` if it fits in one segment, else no bytes."""
    return data if len(data) <= _MAX_SEGMENT_BYTES else b""


def _build_exif_segment(directory: exif.Directory) -> bytes:
    """Return the payload of the APP1 segment, dropping the largest tags until the rest fit."""
    directory = dict(directory)

    def measure_tag_bytes(tag: int) -> int:
        return len(exif.serialize_directory({tag: directory[tag]}))

    data = exif.serialize_directory(directory)
    while len(data) > _MAX_SEGMENT_BYTES:
        del directory[max(directory, key=measure_tag_bytes)]
        data = exif.serialize_directory(directory)
    return exif.SEGMENT_PREFIX + data if directory else b""


def _build_iptc_segment(iptc: bytes) -> bytes:
    """Return an APP13 segment with `iptc` as a Photoshop resource; no bytes if it is empty."""
    if not iptc:
        return b""
    empty_name = b"\0\0"
    resource_header = b"8BIM" + _IPTC_RESOURCE_ID.to_bytes(2) + empty_name + len(iptc).to_bytes(4)
    padding = bytes(len(iptc) % 2)
    payload = b"Photoshop 3.0\0" + resource_header + iptc + padding
    segment_length = len(payload) + 2  # it includes its own two bytes
    return _APP13_MARKER + segment_length.to_bytes(2) + payload
