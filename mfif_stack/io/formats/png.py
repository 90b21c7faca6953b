"""PNG: Pillow for the chunks, and imagecodecs for the pixels, since Pillow has no 16-bit color."""

import struct
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import imagecodecs
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile, PngInfo, PngStream, putchunk
from PIL.TiffTags import ASCII

from mfif_stack import pixels
from mfif_stack.io import cicp, exif, logs
from mfif_stack.io.color_profiles import build_png_profile
from mfif_stack.io.page import Page
from mfif_stack.io.read_errors import build_read_error
from mfif_stack.io.tags import Tags, build_resolution_tags

# Lengths from the PNG specification.
_SIGNATURE_BYTES = 8
_CHECKSUM_BYTES = 4
_CICP_BYTES = 4
#: The signature and the IHDR chunk, which must precede all other chunks.
_HEADER_BYTES = 33
#: gAMA and cHRM store each value times this factor, as an integer.
_FIXED_POINT_SCALE = 100_000
#: The unit specifier of pHYs for pixels per meter.
_METER_UNIT = 1
_METERS_PER_INCH = 0.0254
#: The zlib level of written files, from 0 (no compression) to 9 (slowest).
_COMPRESSION_LEVEL = 2
_METADATA_CHUNKS = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")
#: The decoded channels of each of Pillow's raw modes. The other modes are grayscale.
_CHANNEL_COUNT_BY_MODE = {"RGB": 3, "RGBA": 4, "P": 3, "LA": 2}
#: The keywords of the text chunks that have an EXIF tag of the same meaning.
_EXIF_TAG_BY_KEYWORD = {
    "Description": exif.DESCRIPTION,
    "Title": exif.DOCUMENT_NAME,
    "Author": exif.ARTIST,
    "Copyright": exif.COPYRIGHT,
    "Software": exif.SOFTWARE,
}


def read_pages(path: Path) -> list[Page]:
    """Read the header and the metadata chunks of a PNG file.

    Args:
        path: The file.

    Returns:
        One page of uint8 or uint16. A palette becomes RGB, and a tRNS chunk becomes alpha.

    Raises:
        InputError: The file ends before its IEND chunk.
    """
    with path.open("rb") as file:
        with PngImageFile(file) as image:
            info: Any = image.info
            width, height = image.size
            mode, _, bit_depth = str(image.tile[0].args).partition(";")
        info = _read_metadata_chunks(file, path) | info
    channel_count = _CHANNEL_COUNT_BY_MODE.get(mode, 1)
    if "transparency" in info:
        channel_count += 1
    dtype = "uint16" if bit_depth == "16B" else "uint8"
    layout = pixels.Layout(height, width, channel_count, dtype)
    tags = _build_tags(info, is_gray=channel_count < pixels.RGB_CHANNEL_COUNT)
    return [Page.from_single_image(path, layout, partial(_decode_pixels, path), tags)]


def _read_metadata_chunks(file: IO[bytes], path: Path) -> dict[Any, Any]:
    """Return the metadata of all chunks. On opening, Pillow reads only those before the pixels."""
    file.seek(_SIGNATURE_BYTES)
    stream = PngStream(file)
    while True:
        try:
            name, start, length = stream.read()
        except struct.error:
            raise build_read_error(path, "it has no IEND chunk") from None
        if name == b"IEND":
            return stream.im_info
        if name == b"cICP":
            stream.im_info["cicp"] = file.read(length)
        elif name in _METADATA_CHUNKS:
            with suppress(SyntaxError, ValueError):  # a malformed chunk is omitted
                stream.call(name, start, length)
        file.seek(start + length + _CHECKSUM_BYTES)


def _decode_pixels(path: Path) -> NDArray:
    """Decode the file without printing libpng's warnings, such as those about old profiles."""
    with logs.capture_logs("imagecodecs"):
        return imagecodecs.png_decode(path.read_bytes())


def _build_tags(info: dict[str, Any], *, is_gray: bool) -> Tags:
    """Convert Pillow's `info` to tags. An EXIF block overrides the text and pHYs chunks."""
    directory: exif.Directory = {}
    for keyword, tag in _EXIF_TAG_BY_KEYWORD.items():
        if keyword in info:
            directory[tag] = (ASCII, info[keyword].encode())
    if "dpi" in info:
        directory |= build_resolution_tags(info["dpi"], exif.INCH)
    exif_data = info.get("exif") or _parse_raw_profile(info.get("Raw profile type exif", ""))
    directory |= exif.parse_directory(exif_data)
    profile, color_chunks = _build_color_metadata(info, is_gray=is_gray)
    return Tags(
        directory,
        xmp=info.get("xmp", b""),
        iptc=_parse_raw_profile(info.get("Raw profile type iptc", "")),
        icc=profile,
        png_color_chunks=color_chunks,
        comment=info.get("Comment", "").encode(),
    )


def _build_color_metadata(
    info: dict[str, Any], *, is_gray: bool
) -> tuple[bytes, dict[bytes, bytes]]:
    """Return the ICC profile (from iCCP, cICP, or gAMA and cHRM) and the color chunks to keep."""
    gamma = info.get("gamma")
    chromaticities = info.get("chromaticity")
    chunks = {}
    if gamma:
        chunks[b"gAMA"] = _encode_fixed_point(gamma)
    if chromaticities:
        chunks[b"cHRM"] = b"".join(map(_encode_fixed_point, chromaticities))
    profile = info.get("icc_profile") or b""
    code_points = info.get("cicp", b"")
    if len(code_points) == _CICP_BYTES:
        chunks[b"cICP"] = code_points
        profile = profile or cicp.build_profile(code_points[0], code_points[1], is_gray=is_gray)
    elif "srgb" in info and not profile:
        chunks[b"sRGB"] = bytes([info["srgb"]])
    elif not profile:
        profile = build_png_profile(gamma, chromaticities, is_gray=is_gray)
    return profile, chunks


def _encode_fixed_point(value: float) -> bytes:
    """Return one value of a gAMA or cHRM chunk."""
    return round(value * _FIXED_POINT_SCALE).to_bytes(4)


def _parse_raw_profile(text: str) -> bytes:
    """Parse ImageMagick's text form of a block: an empty line, a name, a length and hex digits."""
    hex_lines = text.split("\n")[3:]
    try:
        return bytes.fromhex("".join(hex_lines))
    except ValueError:
        return b""


def write_file(file: IO[bytes], image: NDArray, tags: Tags) -> None:
    """Write a PNG with all metadata before the pixels.

    Args:
        file: The output stream.
        image: Contiguous uint8 or uint16, of shape (height, width, 1 to 4).
        tags: The metadata.
    """
    metadata = _build_metadata_chunks(tags)
    image = image.ravel().reshape(image.shape)  # normalizes the stride of an axis of length 1
    row_filter = imagecodecs.PNG.FILTER.UP
    encoded = memoryview(imagecodecs.png_encode(image, _COMPRESSION_LEVEL, filter=row_filter))
    file.write(encoded[:_HEADER_BYTES])
    for name, data, _ in metadata.chunks:
        putchunk(file, name, data)
    file.write(encoded[_HEADER_BYTES:])


def _build_metadata_chunks(tags: Tags) -> PngInfo:
    """Return the chunks that store the nonempty fields of `tags`."""
    chunks = PngInfo()
    if tags.icc:
        chunks.add(b"iCCP", b"ICC profile\0\0" + zlib.compress(tags.icc))
    for name, data in tags.png_color_chunks.items():
        chunks.add(name, data)
    if tags.dpi:
        pixels_per_meter = [round(dpi / _METERS_PER_INCH) for dpi in tags.dpi]
        chunks.add(b"pHYs", struct.pack(">IIB", *pixels_per_meter, _METER_UNIT))
    if tags.exif:
        chunks.add(b"eXIf", exif.serialize_directory(tags.exif))
    if tags.xmp:
        chunks.add_itxt("XML:com.adobe.xmp", tags.xmp)
    if tags.iptc:
        chunks.add_text("Raw profile type iptc", f"\niptc\n{len(tags.iptc):8}\n{tags.iptc.hex()}\n")
    if tags.comment:
        chunks.add_text("Comment", tags.comment.decode(errors="replace"))
    return chunks
