"""WebP and AVIF through Pillow, and HEIC through pillow-heif, which the `heic` extra installs."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.AvifImagePlugin import AvifImageFile
from PIL.WebPImagePlugin import WebPImageFile

from mfif_stack import pixels
from mfif_stack.errors import InputError, require_extra
from mfif_stack.io import cicp, exif
from mfif_stack.io.page import Page
from mfif_stack.io.tags import IDENTITY_ORIENTATION, Tags

#: The number of leading bytes that are searched for the brands and the nclx box.
_HEADER_BYTES = 2**16
#: The brands in an ftyp box that identify HEIF images.
_HEIF_BRANDS = re.compile(rb"hei[cxms]|hev[cxms]|m[is]f[12]")
#: Pillow does not expose an AVIF's nclx box. Both of its 16-bit codes are below 256.
_NCLX_BOX = re.compile(rb"(?s)colrnclx\0(.)\0(.)")


def read_pages(path: Path) -> list[Page]:
    """Read the header of a WebP, AVIF or HEIC file.

    Args:
        path: A file that starts with a RIFF header or an ftyp box.

    Returns:
        One page: uint16 for a HEIC of more than 8 bits, else uint8.

    Raises:
        InputError: The file is another container, such as a video; or it is HEIC and pillow-heif
            is not installed.
    """
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header.startswith(b"RIFF"):
        return [_read_pillow_page(path, WebPImageFile, None)]
    ftyp_box_size = int.from_bytes(header[:4])
    brands = header[8:ftyp_box_size]
    if b"avif" in brands or b"avis" in brands:
        box = _NCLX_BOX.search(header)
        color_codes = (ord(box[1]), ord(box[2])) if box else None
        return [_read_pillow_page(path, AvifImageFile, color_codes)]
    if not _HEIF_BRANDS.search(brands):
        raise InputError(f"{path} is a video or another unsupported container: export its frames")
    return [_read_heic_page(path)]


def _build_tags(info: Any, color_codes: tuple[int, int] | None, channel_count: int) -> Tags:
    """Return the tags. An ICC profile overrides `color_codes`, nclx's primaries and transfer."""
    profile = info.get("icc_profile") or b""
    png_chunks = {}
    if color_codes and not profile:
        is_gray = channel_count < pixels.RGB_CHANNEL_COUNT
        profile = cicp.build_profile(*color_codes, is_gray=is_gray)
        png_chunks = {b"cICP": cicp.build_code_points(*color_codes)} if profile else {}
    directory = exif.parse_directory(info.get("exif") or b"")
    return Tags(directory, xmp=info.get("xmp") or b"", icc=profile, png_color_chunks=png_chunks)


def _read_pillow_page(path: Path, plugin: Any, color_codes: tuple[int, int] | None) -> Page:
    """Return the page of a file that the Pillow class `plugin` opens."""
    with plugin(path) as image:
        layout = pixels.Layout(image.height, image.width, len(image.getbands()), "uint8")
        tags = _build_tags(image.info, color_codes, layout.channel_count)
    return Page.from_single_image(path, layout, partial(_decode_with_pillow, plugin, path), tags)


def _decode_with_pillow(plugin: Any, path: Path) -> NDArray:
    """Decode a file that the Pillow class `plugin` opens."""
    with plugin(path) as image:
        return np.array(image)


def _open_heic(path: Path) -> Any:
    """Return a `pillow_heif.HeifFile` that keeps 10 and 12 bits."""
    with require_extra(f"{path}, a HEIC file,"):
        import pillow_heif
    return pillow_heif.open_heif(path, convert_hdr_to_8bit=False)


def _read_heic_page(path: Path) -> Page:
    """Return the page of the primary image of a HEIC file."""
    heif_file = _open_heic(path)
    bands, _, bits = heif_file.mode.partition(";")
    width, height = heif_file.size
    layout = pixels.Layout(height, width, len(bands), "uint16" if bits else "uint8")
    nclx = heif_file.info.get("nclx_profile")
    color_codes = (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None
    tags = _build_tags(heif_file.info, color_codes, layout.channel_count)
    decode_pixels = partial(_decode_heic, path)
    # libheif applies the orientation itself.
    return Page.from_single_image(path, layout, decode_pixels, tags, IDENTITY_ORIENTATION)


def _decode_heic(path: Path) -> NDArray:
    """Decode the primary image, with straight alpha over the full range of its type."""
    heif_file = _open_heic(path)
    image = np.array(heif_file)
    if pixels.has_alpha(image) and image.dtype == np.uint16:
        # 10 and 12 bits arrive shifted left; replicate the high bits so that opaque is 65535.
        alpha = image[..., -1]
        alpha |= alpha >> heif_file.info["bit_depth"]
    return pixels.unpremultiply_alpha(image) if heif_file.premultiplied_alpha else image
