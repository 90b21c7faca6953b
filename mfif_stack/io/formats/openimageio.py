"""OpenEXR, JPEG 2000, JPEG XL, BMP, PNM and unusual kinds of TIFF, through OpenImageIO."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import OpenImageIO as oiio
from numpy.typing import NDArray
from PIL.TiffTags import ASCII, SHORT

from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.io import exif
from mfif_stack.io.page import Page
from mfif_stack.io.read_errors import build_read_error, build_unsupported_error
from mfif_stack.io.tags import Tags

#: NumPy's name for each type that OpenImageIO names differently.
_DTYPE_BY_TYPE_NAME = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "uint": "uint32",
    "int": "int32",
}
_EXIF_TAG_BY_ATTRIBUTE = {
    "ImageDescription": exif.DESCRIPTION,
    "Make": exif.MAKE,
    "Model": exif.MODEL,
    "DateTime": exif.DATE_TIME,
    "Artist": exif.ARTIST,
    "Copyright": exif.COPYRIGHT,
}
#: The leading bytes of OpenEXR, JPEG 2000, JPEG XL, BMP, PNM and TIFF files.
_SIGNATURES = rb"(?s)v/1\x01|....jP  |\xffO\xffQ|....JXL |\xff\n|BM|P[1-6]\s|II[*+]|MM\x00[*+]"
#: The number of leading bytes that are read to match `_SIGNATURES`.
_HEADER_BYTES = 12


def _build_open_error(path: Path, header: bytes, cause: str) -> InputError:
    """Return an error that distinguishes an unknown format from an unreadable file."""
    if not re.match(_SIGNATURES, header):
        return InputError(f"{path} is not an image in a supported format: convert it to TIFF")
    return build_read_error(path, cause or "invalid header")


@contextmanager
def _open_image(path: Path) -> Iterator[Any]:
    """Yield an `oiio.ImageInput` that does not premultiply straight alpha."""
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1
    with path.open("rb") as stream:
        # OpenImageIO accepts only UTF-8 paths. Only Linux allows others, and it has /dev/fd.
        is_utf8 = os.fsencode(path) == str(path).encode(errors="replace")
        name = str(path) if is_utf8 else f"/dev/fd/{stream.fileno()}"
        file = oiio.ImageInput.open(name, config)
        if file is None:
            raise _build_open_error(path, stream.read(_HEADER_BYTES), oiio.geterror())
        try:
            yield file
        finally:
            file.close()


def read_pages(path: Path) -> list[Page]:
    """Read the header of the first image in a file.

    Args:
        path: A file that no other module of `formats` reads.

    Returns:
        One page, with a note if it omits channels.

    Raises:
        InputError: The format is unknown, the header is damaged, or the channels are unsupported.
    """
    with _open_image(path) as file:
        spec = oiio.ImageSpec(file.spec())
        channel_indices = _select_channels(path, file, spec)
    type_name = str(spec.format)
    dtype = _DTYPE_BY_TYPE_NAME.get(type_name, type_name)
    layout = pixels.Layout(spec.height, spec.width, len(channel_indices), dtype)
    page = Page.from_single_image(path, layout, partial(decode_pixels, path), _build_tags(spec))
    omitted_names = [
        name for index, name in enumerate(spec.channelnames) if index not in channel_indices
    ]
    if omitted_names:
        note = f"channels that are neither colour nor alpha are omitted: {', '.join(omitted_names)}"
        page = replace(page, notes=(note,))
    return [page]


def _build_tags(spec: Any) -> Tags:
    """Return the text attributes, the orientation and the ICC profile of an `oiio.ImageSpec`."""
    directory: exif.Directory = {}
    for attribute, tag in _EXIF_TAG_BY_ATTRIBUTE.items():
        text = spec.get_string_attribute(attribute)
        if text:
            directory[tag] = (ASCII, text.encode())
    directory[exif.ORIENTATION] = (SHORT, spec.get_int_attribute("Orientation"))
    profile = spec.getattribute("ICCProfile")
    return Tags(directory, icc=b"" if profile is None else bytes(profile))


def _select_channels(path: Path, file: Any, spec: Any) -> list[int]:
    """Return the indices of the color channels and of alpha. OpenEXR identifies them by name."""
    names = list(spec.channelnames)
    if spec.deep:
        raise build_unsupported_error(path, "deep pixels")
    if file.format_name() != "openexr" or len(names) == 1:
        return list(range(len(names)))
    if {"RY", "BY"} & set(names):
        raise build_unsupported_error(path, "luminance/chroma channels")
    layers = {name.removesuffix("R") for name in names if name.endswith(".R")}
    prefixes = ["", *layers] if len(layers) == 1 else [""]
    for prefix in prefixes:
        for components in ("RGBA", "RGB", "YA", "Y"):
            expected_names = [prefix + component for component in components]
            if set(expected_names) <= set(names):
                return [names.index(name) for name in expected_names]
    raise build_unsupported_error(path, f"channels {', '.join(names)}; expected R, G, B or Y")


def decode_pixels(path: Path, page_index: int = 0) -> NDArray:
    """Decode one image of a file.

    Args:
        path: The file.
        page_index: The index of the image (OpenImageIO's subimage).

    Returns:
        The color channels and straight alpha, of shape (height, width, channels).

    Raises:
        InputError: The file is damaged, or uses an unsupported feature.
    """
    with _open_image(path) as file:
        spec = file.spec(page_index)
        channel_indices = _select_channels(path, file, spec)
        image = file.read_image(page_index, 0, 0, spec.nchannels, spec.format)
        error_message = file.geterror()
        if error_message or image is None:
            raise build_read_error(path, error_message)
        is_premultiplied = file.format_name() in ("tiff", "openexr") and spec.alpha_channel >= 0
    if channel_indices != list(range(spec.nchannels)):
        image = image[..., channel_indices]
    is_premultiplied &= not spec.get_int_attribute("oiio:UnassociatedAlpha")
    if is_premultiplied and pixels.has_alpha(image):
        return pixels.unpremultiply_declared_alpha(image)
    return image
