"""Write OME-TIFF and ImageJ metadata, for one plane or for a hyperstack."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL.TiffImagePlugin import COLORMAP, PHOTOMETRIC_INTERPRETATION
from PIL.TiffTags import ASCII, SHORT
from tifffile import PHOTOMETRIC

from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.io import exif
from mfif_stack.io.acquisition import Acquisition, is_ome_path
from mfif_stack.io.formats.tiff_writer import MAX_CLASSIC_TIFF_BYTES
from mfif_stack.io.page import Page
from mfif_stack.io.tags import RESULT_SOFTWARE, Tags, build_resolution_tags
from mfif_stack.io.units import MICRONS_PER_CENTIMETER

#: The OME unit of each ImageJ unit of time. ImageJ's is free text; OME's is an enumeration.
_OME_TIME_UNITS = {
    "s": "s", "sec": "s", "second": "s", "ms": "ms", "msec": "ms", "min": "min", "minute": "min",
    "h": "h", "hr": "h", "hour": "h",
}  # fmt: skip


def build_plane_tags(
    path: Path, image: NDArray, tags: Tags, reference_page: Page | None, *, is_map: bool
) -> exif.Directory:
    """Build the tags that make a one-page TIFF an OME file, or an ImageJ file if it has a LUT.

    Args:
        path: The output file. An OME suffix selects OME-TIFF.
        image: The result, of shape (height, width, channels).
        tags: The other metadata of the result.
        reference_page: The frame whose acquisition and channel the result inherits, if any.
        is_map: The values are not intensities, so they get no LUT or channel metadata.

    Returns:
        Overrides for `tiff_writer.write_file`; none if a plain TIFF stores all of the metadata.

    Raises:
        InputError: The file has to be OME-TIFF, and `image` is float16.
    """
    acquisition = _build_result_acquisition(image, tags, reference_page, is_map=is_map)
    plane = image[..., 0] if image.shape[2] == 1 else image
    photometric, colormap = _get_display(acquisition, plane)
    directory: exif.Directory = {PHOTOMETRIC_INTERPRETATION: (SHORT, int(photometric))}
    if colormap is not None:
        directory[COLORMAP] = (SHORT, tuple(colormap.ravel().tolist()))
    is_calibrated = plane.ndim == pixels.GRAYSCALE_NDIM and "cf" in acquisition.imagej_entries
    has_display = colormap is not None or acquisition.is_inverted or is_calibrated
    if is_ome_path(path) or (has_display and not _is_imagej_compatible(plane)):
        description = _build_ome_xml(path, plane, tags, acquisition)
    elif has_display:
        metadata = _build_imagej_metadata(acquisition, "")
        description = tifffile.imagej_description(plane.shape, "YX", **metadata)
        if acquisition.pixel_size:
            pixels_per_micron = [1 / size for size in acquisition.pixel_size]
            directory |= build_resolution_tags(pixels_per_micron, exif.NO_UNIT)
    else:
        return {}
    return directory | {exif.DESCRIPTION: (ASCII, description.encode())}


def _build_result_acquisition(
    image: NDArray, tags: Tags, reference_page: Page | None, *, is_map: bool
) -> Acquisition:
    """Return the part of the reference page's acquisition that is valid for `image`."""
    if reference_page is None or reference_page.acquisition is None:
        return Acquisition()
    acquisition = _select_channel(reference_page.acquisition, reference_page.indices.get("C", 0))
    layout = pixels.Layout.from_image(image)
    frame_layout = reference_page.layout
    has_frame_dtype = layout.dtype == frame_layout.dtype
    if is_map or not has_frame_dtype or layout.channel_count != frame_layout.channel_count:
        acquisition = replace(_remove_display(acquisition), channels=())
    if tags.dpi is None:  # the image was resized
        acquisition = replace(acquisition, pixel_size=None)
    return acquisition


def _build_ome_xml(path: Path, plane: NDArray, tags: Tags, acquisition: Acquisition) -> str:
    """Return the OME-XML of a file with one plane, whose description is the EXIF caption."""
    _check_ome_type(path, plane)
    metadata = _build_ome_metadata(acquisition, "")
    caption = exif.get_value(tags.exif, exif.DESCRIPTION)
    if isinstance(caption, bytes):
        characters = caption.decode(errors="replace")
        printable = [character if character.isprintable() else " " for character in characters]
        metadata["Description"] = "".join(printable)
    stored_shape = (1, 1, 1, *np.atleast_3d(plane).shape)
    xml: Any = tifffile.OmeXml()
    xml.addimage(plane.dtype, plane.shape, stored_shape, axes="YXS"[: plane.ndim], **metadata)
    return str(xml.tostring(declaration=True))


class HyperstackFile:
    """An uncompressed TIFF with some of the axes of an acquisition, filled one plane at a time.

    It is OME-TIFF if the source is, if `output_path` says so, or if ImageJ cannot store the planes.

    Args:
        temporary_path: The file to create.
        output_path: The name that it will have, which selects OME-TIFF and appears in errors.
        acquisition: The metadata of the source.
        axes: The axes of `acquisition` that the file has, slowest first, such as "TC".
        first_plane: An array with the shape and dtype of every plane. It is not written.
        is_map: The values are not intensities, so they get no LUT.

    Attributes:
        path: `temporary_path`.
        axes: The axes of the file.
        shape: The length of each of them.
        data_offset: The byte offset of the first plane.

    Raises:
        InputError: The file has to be OME-TIFF, and the planes are float16.
    """

    def __init__(
        self,
        temporary_path: Path,
        output_path: Path,
        acquisition: Acquisition,
        axes: str,
        first_plane: NDArray,
        *,
        is_map: bool,
    ) -> None:
        """Create the file with all of its metadata, and zeros for its planes."""
        self.path = temporary_path
        self.axes = axes
        self.shape = [acquisition.sizes[axis] for axis in axes]
        if is_map:
            acquisition = _remove_display(acquisition)
            if "C" not in axes:
                acquisition = replace(acquisition, channels=())
        is_ome = acquisition.is_ome or is_ome_path(output_path)
        is_ome |= axes == "CT" or not _is_imagej_compatible(first_plane)
        if is_ome:
            _check_ome_type(output_path, first_plane)
        options = _build_imwrite_options(acquisition, axes, first_plane, is_ome=is_ome)
        data_range = tifffile.imwrite(
            temporary_path,
            shape=(*self.shape, *first_plane.shape),
            dtype=first_plane.dtype,
            bigtiff=is_ome and first_plane.nbytes * prod(self.shape) > MAX_CLASSIC_TIFF_BYTES,
            software=RESULT_SOFTWARE.decode(),
            returnoffset=True,
            **options,
        )
        assert data_range is not None
        self.data_offset = data_range[0]

    def write_plane(self, indices: dict[str, int], plane: NDArray) -> None:
        """Write one plane in place.

        Args:
            indices: Its index on each of `axes`. Other keys are ignored.
            plane: An array with the shape and dtype of `first_plane`.
        """
        plane_index = np.ravel_multi_index([indices[axis] for axis in self.axes], self.shape)
        with self.path.open("r+b") as file:
            file.seek(self.data_offset + int(plane_index) * plane.nbytes)
            file.write(np.ascontiguousarray(plane).data)


def _build_imwrite_options(
    acquisition: Acquisition, axes: str, plane: NDArray, *, is_ome: bool
) -> dict[str, Any]:
    """Return the arguments of `tifffile.imwrite` that store the metadata of a hyperstack."""
    build_metadata = _build_ome_metadata if is_ome else _build_imagej_metadata
    metadata = build_metadata(acquisition, axes)
    metadata["axes"] = axes + "YXS"[: plane.ndim]
    photometric, colormap = _get_display(acquisition, plane)
    options: dict[str, Any] = {
        "ome": is_ome,
        "imagej": not is_ome,
        "metadata": metadata,
        "photometric": photometric,
    }
    if photometric == PHOTOMETRIC.PALETTE:
        options["colormap"] = colormap
    elif colormap is not None:  # tifffile's `colormap` rejects ImageJ's 256 entries on 16 bits
        options["extratags"] = [(COLORMAP, "H", colormap.size, colormap.ravel(), False)]
    if pixels.has_alpha(plane):
        options["extrasamples"] = ["unassalpha"]
    if acquisition.pixel_size:
        microns_per_unit = MICRONS_PER_CENTIMETER if is_ome else 1
        options["resolution"] = [microns_per_unit / size for size in acquisition.pixel_size]
        options["resolutionunit"] = "CENTIMETER" if is_ome else "NONE"
    return options


def _is_imagej_compatible(plane: NDArray) -> bool:
    """Return True if ImageJ's TIFF format has the dtype and the channels of `plane`."""
    if plane.ndim == pixels.GRAYSCALE_NDIM:
        return plane.dtype.name in ("uint8", "uint16", "float32")
    return plane.shape[2] == pixels.RGB_CHANNEL_COUNT and plane.dtype == np.uint8


def _check_ome_type(path: Path, plane: NDArray) -> None:
    """Raise InputError if OME-TIFF has no pixel type for `plane`."""
    if plane.dtype == np.float16:
        raise InputError(f"{path}: OME-TIFF cannot store float16; convert the frames to float32")


def _select_channel(acquisition: Acquisition, index: int) -> Acquisition:
    """Return the metadata of one channel, with its LUT as the colormap."""
    colormap = acquisition.colormap
    if acquisition.channel_luts:
        colormap = acquisition.channel_luts[index].astype(np.uint16) << 8
    entries = dict(acquisition.imagej_entries)
    entries.pop("mode", None)
    display_ranges = entries.pop("Ranges", ())  # the minimum and the maximum of each channel
    display_range = display_ranges[2 * index : 2 * index + 2]
    if display_range:
        entries["min"], entries["max"] = display_range
    return replace(
        acquisition,
        channels=acquisition.channels[index : index + 1],
        channel_luts=(),
        colormap=colormap,
        imagej_entries=entries,
    )


def _remove_display(acquisition: Acquisition) -> Acquisition:
    """Return `acquisition` without its LUTs, inversion, display range and value calibration."""
    return replace(
        acquisition, channel_luts=(), colormap=None, is_inverted=False, imagej_entries={}
    )


def _get_display(acquisition: Acquisition, plane: NDArray) -> tuple[PHOTOMETRIC, NDArray | None]:
    """Return the photometric interpretation and the ColorMap tag of a plane."""
    if plane.ndim > pixels.GRAYSCALE_NDIM:
        is_color = plane.shape[2] >= pixels.RGB_CHANNEL_COUNT
        photometric = PHOTOMETRIC.RGB if is_color else PHOTOMETRIC.MINISBLACK
        return photometric, None
    colormap = acquisition.colormap
    if acquisition.is_inverted:
        return PHOTOMETRIC.MINISWHITE, colormap
    if colormap is not None and colormap.shape == (3, 256**plane.itemsize):
        return PHOTOMETRIC.PALETTE, colormap
    return PHOTOMETRIC.MINISBLACK, colormap


def _build_ome_metadata(acquisition: Acquisition, axes: str) -> dict[str, Any]:
    """Return tifffile's `metadata` for an OME file with those `axes` before Y and X."""
    metadata: dict[str, Any] = {}
    if acquisition.pixel_size:
        metadata["PhysicalSizeX"], metadata["PhysicalSizeY"] = acquisition.pixel_size
    if acquisition.time_step and "T" in axes:
        interval, unit = acquisition.time_step
        if not acquisition.is_ome:
            singular_unit = unit.removesuffix("s")
            unit = _OME_TIME_UNITS.get(unit) or _OME_TIME_UNITS.get(singular_unit, "")
        if unit:
            metadata |= {"TimeIncrement": interval, "TimeIncrementUnit": unit}
    if acquisition.channels:
        metadata["Channel"] = list(acquisition.channels)
    return metadata


def _build_imagej_metadata(acquisition: Acquisition, axes: str) -> dict[str, Any]:
    """Return tifffile's `metadata` for an ImageJ file with those `axes` before Y and X."""
    metadata = dict(acquisition.imagej_entries)
    if acquisition.pixel_size:
        metadata["unit"] = "um"
    if acquisition.time_step and "T" in axes:
        metadata["finterval"], metadata["tunit"] = acquisition.time_step
    if acquisition.channel_luts:
        metadata["LUTs"] = list(acquisition.channel_luts)
    if acquisition.channels and "C" in axes:
        names = [channel.get("Name", "") for channel in acquisition.channels]
        metadata["Labels"] = names * acquisition.sizes.get("T", 1)
    return metadata
