"""Read a microscope's metadata from a TIFF: OME, ImageJ, or another kind that tifffile parses."""

from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from mfif_stack.io.acquisition import Acquisition, get_plane_key
from mfif_stack.io.formats import imagej, ome, tiff_pixels
from mfif_stack.io.formats.tiff_series import Plane
from mfif_stack.io.units import parse_number


def read_acquisition(
    file: Any,
    series: Any,
    pixels_element: Element | None,
    planes: list[Plane],
    sizes: dict[str, int],
) -> Acquisition | None:
    """Read the metadata that the planes of a data set share.

    Args:
        file: The open TiffFile.
        series: The TiffPageSeries of the planes, or None if no metadata declares axes.
        pixels_element: The OME Pixels element of the planes, if the file is OME-TIFF.
        planes: The planes that exist.
        sizes: The declared length of each axis.

    Returns:
        The metadata, or None if the file has no microscope metadata, channels or time points.
    """
    if pixels_element is not None:
        acquisition = ome.read_acquisition(pixels_element, sizes)
    elif file.is_imagej:
        acquisition = imagej.read_acquisition(file, sizes, _list_channel_pages(planes))
    elif sizes.keys() - {"Z"} or (series is not None and series.kind != "shaped"):
        acquisition = Acquisition(sizes)
    else:
        return None
    if series is not None and series.kind not in ("ome", "imagej", "shaped"):
        acquisition = _apply_series_calibration(acquisition, series)
    header = planes[0].header.keyframe
    is_inverted = header.photometric == PHOTOMETRIC.MINISWHITE
    return replace(acquisition, colormap=_read_colormap(header), is_inverted=is_inverted)


def read_z_positions(
    pixels_element: Element | None, acquisition: Acquisition | None, planes: list[Plane]
) -> dict[tuple[int, ...], float]:
    """Read the stage positions from OME-XML, or from the tag of a single Micro-Manager image.

    Args:
        pixels_element: The OME Pixels element of the planes, if the file is OME-TIFF.
        acquisition: The result of `read_acquisition`.
        planes: The planes that exist.

    Returns:
        The known positions in microns, by `get_plane_key`.
    """
    positions = {}
    if acquisition and pixels_element is not None:
        positions = ome.read_z_positions(pixels_element, acquisition.z_step)
    if positions or len(planes) != 1:
        return positions
    metadata = planes[0].header.keyframe.tags.valueof("MicroManagerMetadata")
    position = parse_number(metadata.get("ZPositionUm")) if isinstance(metadata, dict) else None
    return {} if position is None else {get_plane_key({}): position}


def _list_channel_pages(planes: list[Plane]) -> list[int]:
    """Return the index of the first page of each channel."""
    first_page_by_channel: dict[int, int] = {}
    for plane in planes:
        first_page_by_channel.setdefault(plane.indices.get("C", 0), plane.page_index)
    return [first_page_by_channel[channel] for channel in sorted(first_page_by_channel)]


def _apply_series_calibration(acquisition: Acquisition, series: Any) -> Acquisition:
    """Return `acquisition` with the pixel size and the z step that tifffile found, if any."""
    # Micro-Manager's z step is in microns, although tifffile gives no unit for it.
    is_in_microns = series.kind == "mmstack" or series.coord_units.get("Z") == "micrometer"
    z_step = series.coord_scales.get("Z") if is_in_microns else None
    pixel_size = series.mpp or acquisition.pixel_size
    return replace(acquisition, z_step=z_step or acquisition.z_step, pixel_size=pixel_size)


def _read_colormap(header: Any) -> NDArray | None:
    """Reopen the file for its ColorMap tag: tifffile loads it lazily, and closes set members."""
    if "ColorMap" not in header.tags:
        return None
    with tifffile.TiffFile(header.parent.filehandle.path) as file:
        return tiff_pixels.read_header(file, header.offset).colormap
