"""The calibration, channel names and display settings of an ImageJ file."""

from typing import Any

from mfif_stack.io.acquisition import Acquisition
from mfif_stack.io.units import convert_to_microns, parse_number

#: The coefficients of the calibration function "cf".
_COEFFICIENT_ENTRIES = tuple(f"c{index}" for index in range(10))
#: The display mode and range, and the function that calibrates the values.
_KEPT_ENTRIES = ("mode", "min", "max", "Ranges", "cf", "vunit", *_COEFFICIENT_ENTRIES)


def read_acquisition(file: Any, sizes: dict[str, int], channel_pages: list[int]) -> Acquisition:
    """Read the metadata of an ImageJ file.

    Args:
        file: The open TiffFile.
        sizes: The declared length of each axis.
        channel_pages: The index of the first page of each channel, whose label names the channel.

    Returns:
        The acquisition. A length whose unit is unknown, such as "pixel", is None.
    """
    metadata = file.imagej_metadata or {}
    unit = metadata.get("unit")
    x_resolution, y_resolution = file.pages.first.resolution
    pixel_size = None
    if x_resolution and y_resolution:
        width = convert_to_microns(1 / x_resolution, unit)
        height = convert_to_microns(1 / y_resolution, metadata.get("yunit", unit))
        pixel_size = (width, height) if width and height else None
    spacing = metadata.get("spacing", 1 if "Z" in sizes else None)  # ImageJ omits a spacing of 1
    z_step = convert_to_microns(spacing, metadata.get("zunit", unit))
    interval = parse_number(metadata.get("finterval"))
    labels = _get_list(metadata, "Labels")
    channels: tuple[dict[str, str], ...] = ()
    if "C" in sizes and len(labels) > max(channel_pages):
        channels = tuple({"Name": labels[index]} for index in channel_pages)
    luts = _get_list(metadata, "LUTs")
    return Acquisition(
        sizes,
        pixel_size=pixel_size,
        z_step=abs(z_step) if z_step else None,
        time_step=(interval, str(metadata.get("tunit", "s"))) if interval else None,
        channels=channels,
        channel_luts=tuple(luts) if len(luts) == sizes.get("C", 1) else (),
        imagej_entries={key: metadata[key] for key in _KEPT_ENTRIES if key in metadata},
    )


def _get_list(metadata: dict[str, Any], key: str) -> list[Any]:
    """Return an entry as a list. tifffile returns a list of one item as that item."""
    value = metadata.get(key, [])
    return value if isinstance(value, list) else [value]
