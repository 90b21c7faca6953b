"""Write an image atomically, with the metadata of the stack that it was computed from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import is_ome_path
from mfif_stack.io.directory import is_input_file
from mfif_stack.io.files import atomic_write, build_exists_error, check_writable
from mfif_stack.io.stack import Stack
from mfif_stack.io.tags import Tags

TIFF_WRITER = "tiff_writer"
PNG_WRITER = "png"
JPEG_WRITER = "jpeg"
#: The module of `formats` that writes the files with each lowercase suffix.
WRITER_BY_SUFFIX = {
    ".tif": TIFF_WRITER,
    ".tiff": TIFF_WRITER,
    ".png": PNG_WRITER,
    ".jpg": JPEG_WRITER,
    ".jpeg": JPEG_WRITER,
}
_MAX_UINT16 = 2**16 - 1
#: How far a float may lie outside [0, 1] and be clipped for PNG or JPEG: about half an 8-bit step.
_FLOAT_RANGE_TOLERANCE = 0.002


def write_image(
    path: str | os.PathLike[str],
    image: NDArray,
    *,
    like: Stack | None = None,
    reference: int | None = None,
    overwrite: bool = False,
    cropped: bool = False,
    is_map: bool = False,
) -> None:
    """Write a TIFF, PNG or JPEG file. A write that fails leaves no partial file.

    TIFF stores every type, and NaN. PNG stores floats from 0 to 1 in 16 bits, and JPEG scales
    every type to 8 bits.

    Args:
        path: The file to write, in an existing directory. Its suffix selects the format: .tif,
            .tiff, .png, .jpg or .jpeg. The suffix .ome.tif selects OME-TIFF, with the pixel size
            and the channel metadata of `like`.
        image: An array of shape height x width (x RGB or RGBA), of floats or of integers of 8 to
            32 bits.
        like: The stack that `image` was computed from. The file gets the EXIF, XMP and IPTC
            metadata and the color profile of its reference frame, and a tag by which `read_stack`
            excludes it from the frames. With None, it gets none of these.
        reference: The index in `like` of the frame whose metadata is copied. Pass the result's
            `reference`. None selects `like.reference`.
        overwrite: Replace an existing file. A frame of `like` is never replaced, and in its
            directory only the result of an earlier `write_image(..., like=...)` is.
        cropped: `image` is a region of a frame, so it keeps the frames' pixel size (resolution).
            Otherwise an image whose size differs from the frames' gets no pixel size.
        is_map: The values are not intensities (a depth or index map, for example), so the image
            gets neither the frames' display lookup table nor their channel metadata. This is
            implied if its type differs from the frames'.

    Raises:
        InputError: `path` exists and may not be replaced, has another suffix, or cannot be written;
            `image` has an unsupported shape or type; or the format would lose data (values out of
            range, NaN, or transparency in a JPEG).

    Example:
        >>> import tempfile
        >>> import numpy as np
        >>> from mfif_core import read_stack, write_image
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     for index in range(3):
        ...         write_image(f"{directory}/f{index}.png", np.full((20, 30), index, np.uint16))
        ...     print(read_stack(directory))
        <Stack of 3 frames: 30x20, grey, 16-bit>
    """
    path = Path(path)
    check_output_path(path, like, overwrite=overwrite)
    writer_name = WRITER_BY_SUFFIX[path.suffix.lower()]
    image = pixels.validate_frame(image, "the image", allow_nan=True)
    image = np.atleast_3d(image)
    if writer_name == JPEG_WRITER:
        image = _remove_opaque_alpha(image, path)
    if writer_name != TIFF_WRITER:
        image = _convert_to_uint8_or_uint16(image, path)
    writer = import_module(f"mfif_stack.io.formats.{writer_name}")

    tags = Tags()
    reference_page = None
    if like is not None:
        reference_page = like.pages[like.reference if reference is None else reference]
        layout = pixels.Layout.from_image(image)
        tags = reference_page.tags.build_result_tags(layout, reference_page.layout, cropped=cropped)
    options = {}
    has_acquisition = reference_page is not None and reference_page.acquisition is not None
    if is_ome_path(path) or (has_acquisition and writer_name == TIFF_WRITER):
        from mfif_stack.io.formats.microscope_writer import build_plane_tags

        options["overrides"] = build_plane_tags(path, image, tags, reference_page, is_map=is_map)
    with (
        create_output(path, overwrite=overwrite) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        writer.write_file(file, image, tags, **options)


@contextmanager
def create_output(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Write atomically, and convert an `OSError` to an `InputError` that names `path`.

    Args:
        path: The file that exists once the block succeeds.
        overwrite: Replace an existing file.

    Yields:
        The temporary path to write to.

    Raises:
        InputError: The write failed, or `overwrite` is False and `path` exists when the block ends.
    """
    try:
        with atomic_write(path, overwrite=overwrite) as temporary_path:
            yield temporary_path
    except OSError as error:
        raise InputError(f"{path} could not be written ({error.strerror or error})") from None


def check_output_path(path: Path, stack: Stack | None = None, *, overwrite: bool = False) -> None:
    """Check that `write_image` will accept `path`, before a result is computed.

    Args:
        path: The file that will be written.
        stack: The input, whose files must not be replaced.
        overwrite: Accept an existing file that is not an input.

    Raises:
        InputError: `path` is a directory, has an unsupported suffix, exists and may not be
            replaced, or is in a directory that is not writable.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory: give a file name such as {path / 'sharp.tif'}")
    if path.suffix.lower() not in WRITER_BY_SUFFIX:
        raise InputError(f"{path}: the name must end in one of {', '.join(WRITER_BY_SUFFIX)}")
    if path.exists():
        if stack is not None:
            _check_not_input(path, stack)
        if not overwrite:
            raise build_exists_error(path)
    try:
        check_writable(path)
    except OSError as error:
        raise InputError(f"cannot write in {path.parent}: {error.strerror}") from None


def _check_not_input(path: Path, stack: Stack) -> None:
    """Raise InputError if the existing file `path` is, or may be, a frame of `stack`."""
    if any(map(path.samefile, stack.source_paths)):
        raise InputError(f"{path} is one of the input frames, which are never overwritten")
    if stack.directory and is_input_file(path, [stack.directory]):
        raise InputError(
            f"{path} is in the input directory and is not a result of mfif: choose another path"
        )


def _remove_opaque_alpha(image: NDArray, path: Path) -> NDArray:
    """Return `image` without alpha, or raise InputError if any pixel is transparent."""
    if not pixels.has_alpha(image):
        return image
    if not pixels.is_opaque(image):
        raise InputError(f"{path}: JPEG has no transparency; write .tif or .png")
    return np.ascontiguousarray(image[..., :-1])


def _convert_to_uint8_or_uint16(image: NDArray, path: Path) -> NDArray:
    """Convert any other type to uint16, or raise InputError if that would clip values."""
    if image.dtype.name in ("uint8", "uint16"):
        return image
    is_float = image.dtype.kind == "f"
    max_value = 1 if is_float else _MAX_UINT16
    tolerance = _FLOAT_RANGE_TOLERANCE if is_float else 0
    if not -tolerance <= image.min() <= image.max() <= max_value + tolerance:
        values = f"{image.dtype.name} from {image.min():.4g} to {image.max():.4g}"
        raise InputError(f"{path} cannot store {values}, only 0 to {max_value}; write .tif")
    scale = np.float32(_MAX_UINT16 / max_value)
    return pixels.saturate_cast(image * scale, np.dtype(np.uint16))
