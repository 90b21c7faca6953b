"""The metadata that all planes of a microscope's data set share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

#: The axes of a hyperstack: time, channel and focus.
AXES = "TCZ"
#: The least number of frames, or of planes along z, that is a stack.
MIN_FRAME_COUNT = 2
_OME_SUFFIXES = (".ome.tif", ".ome.tiff")


@dataclass(frozen=True, eq=False)
class Acquisition:
    """The axes, calibration and display settings of a data set.

    Attributes:
        sizes: The length of each axis "T", "C" and "Z" that is longer than 1, slowest first.
        is_ome: The metadata is OME-XML.
        has_z_order: The metadata or the file names give each plane's index along z.
        is_subset: The user listed some of the files, so absent planes are not an error.
        pixel_size: The width and height of a pixel in microns.
        z_step: The distance between adjacent planes in microns.
        time_step: The interval between time points, and its unit.
        channels: Each channel's attributes, under their OME names.
        channel_luts: Each channel's ImageJ LUT, as uint8 of shape (3, 256).
        colormap: The TIFF ColorMap tag, if it only affects the display.
        is_inverted: Zero is displayed as white.
        imagej_entries: ImageJ's display mode, display range and value calibration.
    """

    sizes: dict[str, int] = field(default_factory=dict)
    is_ome: bool = False
    has_z_order: bool = True
    is_subset: bool = False
    pixel_size: tuple[float, float] | None = None
    z_step: float | None = None
    time_step: tuple[float, str] | None = None
    channels: tuple[dict[str, str], ...] = ()
    channel_luts: tuple[NDArray, ...] = ()
    colormap: NDArray | None = None
    is_inverted: bool = False
    imagej_entries: dict[str, Any] = field(default_factory=dict)


def is_ome_path(path: Path) -> bool:
    """Detect an OME-TIFF file name.

    Args:
        path: A file, which need not exist.

    Returns:
        True if the name ends in .ome.tif or .ome.tiff, in any case.
    """
    return path.name.lower().endswith(_OME_SUFFIXES)


def get_plane_key(indices: Mapping[str, int]) -> tuple[int, ...]:
    """Convert the indices of a plane to a hashable, sortable key.

    Args:
        indices: The plane's index on each axis that its data set has.

    Returns:
        The indices on `AXES`, with 0 for an absent axis.
    """
    return tuple(indices.get(axis, 0) for axis in AXES)
