"""Map the pages of a TIFF data set to the axes T, C and Z, through tifffile's series."""

from dataclasses import dataclass, replace
from itertools import chain, islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import AXES
from mfif_stack.io.formats.tiff_pixels import has_channel_samples
from mfif_stack.io.read_errors import build_read_error, build_unsupported_error
from mfif_stack.pixels import RGB_CHANNEL_COUNT

#: A page with less than this fraction of the largest page's area is a preview, flagged or not.
_MIN_AREA_FRACTION = 0.8
#: The flags of the formats whose metadata can declare axes.
_AXES_FLAGS = ("shaped", "ome", "imagej", "mmstack", "lsm", "stk", "fluoview", "scanimage", "sis")
#: The kinds of series that tifffile builds without metadata.
_FALLBACK_KINDS = ("generic", "uniform")
#: The codes that tifffile gives to axes of unknown meaning.
_UNNAMED_AXES = "QI"


@dataclass(frozen=True)
class Plane:
    """One image of a data set.

    Attributes:
        header: Its TiffPage or TiffFrame.
        page_index: The index of that page in the series.
        data_shift: The bytes from the header's pixels to its own, in a contiguous series.
        sample_index: Its sample, if the samples of the page are separate planes.
        indices: Its index on each axis.
    """

    header: Any
    page_index: int
    data_shift: int
    sample_index: int | None
    indices: dict[str, int]


def find_series(file: Any, path: Path) -> Any:
    """Find the series that contains the planes of a file.

    Args:
        file: The open TiffFile that has the metadata of the data set.
        path: The file that the user gave.

    Returns:
        A TiffPageSeries, or None if no metadata declares any axes.

    Raises:
        InputError: The file is NDTiff, or does not have exactly one series that is not a preview.
    """
    if file.is_ndtiff:
        raise build_unsupported_error(path, "an NDTiff data set")
    if not any(getattr(file, f"is_{flag}") for flag in _AXES_FLAGS):
        return None
    candidates = list(file.series(squeeze=True))
    if not candidates or candidates[0].kind in _FALLBACK_KINDS:
        return None
    if all(_is_plain(series) for series in candidates):
        return None
    if len(candidates) > 1 and candidates[0].kind == "ome":
        resolved_path = str(path.resolve())
        candidates = [series for series in candidates if _has_page_in(series, resolved_path)]
    keyframes = _remove_previews([series.keyframe for series in candidates])
    candidates = [series for series in candidates if series.keyframe in keyframes]
    if len(candidates) != 1:
        raise InputError(
            f"{path} is not one z stack, since it contains {len(candidates)} series: "
            "export each series to its own file"
        )
    return candidates[0]


def _is_plain(series: Any) -> bool:
    """Return True if tifffile's own "shaped" metadata says no more than the page headers."""
    if series.kind != "shaped":
        return False
    axes = series.axes.upper()
    page_axes = series.keyframe.axes
    if series.keyframe.photometric == PHOTOMETRIC.RGB and series.shape[-1] == RGB_CHANNEL_COUNT:
        axes = axes.replace("YXC", "YXS")
    stack_axes = axes.removesuffix(page_axes)
    if not axes.endswith(page_axes) or len(stack_axes) > 1 or stack_axes in ("C", "T"):
        return False
    return not series.is_truncated or series.nbytes > series.parent.filehandle.size


def _has_page_in(series: Any, resolved_path: str) -> bool:
    """Return True if a page of `series` is in the file `resolved_path`."""
    return any(page is not None and page.parent.filehandle.path == resolved_path for page in series)


def _remove_previews(headers: list[Any]) -> list[Any]:
    """Return the headers without masks, and without flagged or small previews."""
    full_size = [header for header in headers if not header.is_reduced and not header.is_mask]
    full_size = full_size or headers[:1]
    areas = [header.imagewidth * header.imagelength for header in full_size]
    min_area = _MIN_AREA_FRACTION * max(areas, default=0)
    return [header for header, area in zip(full_size, areas, strict=True) if area >= min_area]


def list_plain_planes(file: Any) -> tuple[list[Plane], dict[str, int]]:
    """List the planes of a file whose full-size pages are its focus steps.

    Args:
        file: The open TiffFile.

    Returns:
        The planes, and the length of each axis: "Z" for several pages, "C" for channel samples.
    """
    file.pages.useframes = False
    headers = _remove_previews([page.aspage() for page in file.pages])
    sizes = {"Z": len(headers)} if len(headers) > 1 else {}
    planes = []
    for page_index, header in enumerate(headers):
        indices = {"Z": page_index} if len(headers) > 1 else {}
        plane = Plane(header, page_index, 0, None, indices)
        if has_channel_samples(header):
            sizes["C"] = header.samplesperpixel
            planes += _split_samples(plane, "C")
        else:
            planes.append(plane)
    return planes, sizes


def list_series_planes(series: Any, path: Path) -> tuple[list[Plane], dict[str, int]]:
    """List the planes of a series whose metadata declares its axes.

    Args:
        series: The result of `find_series`.
        path: The file that the user gave. It selects one of several stage positions.

    Returns:
        The planes that exist, and the length of each axis that the metadata declares.

    Raises:
        InputError: An axis is repeated or is not T, C or Z, or the file is truncated.
    """
    page_axes, sample_axis = _split_axes(series, path)
    sizes = dict(zip(page_axes, series.shape, strict=False))
    all_axes = page_axes + sample_axis
    if len(set(all_axes)) < len(all_axes):
        raise _build_axes_error(series, path)
    headers = _list_headers(series, prod(sizes.values()), path)
    planes = []
    for page_index, indices in enumerate(islice(np.ndindex(*sizes.values()), len(headers))):
        header, data_shift = headers[page_index]
        if header is not None and header.offset:
            by_axis = dict(zip(page_axes, indices, strict=True))
            planes.append(Plane(header, page_index, data_shift, None, by_axis))
    position_planes = _select_position(planes, path) if "R" in sizes else []
    if position_planes:
        planes = position_planes
        del sizes["R"]
    if sample_axis:
        sizes[sample_axis] = series.keyframe.samplesperpixel
        planes = list(chain.from_iterable(_split_samples(plane, sample_axis) for plane in planes))
    if not sizes.keys() <= set(AXES):
        raise _build_axes_error(series, path)
    return planes, sizes


def _select_position(planes: list[Plane], path: Path) -> list[Plane]:
    """Return the planes at the stage position (axis "R") of `path`; none if it has several."""
    resolved_path = str(path.resolve())
    own_planes = [plane for plane in planes if plane.header.parent.filehandle.path == resolved_path]
    positions = {plane.indices["R"] for plane in own_planes}
    if len(positions) != 1:
        return []
    return [plane for plane in planes if plane.indices["R"] in positions]


def _split_samples(plane: Plane, axis: str) -> list[Plane]:
    """Return a plane for each sample of `plane`, with the sample's index on `axis`."""
    return [
        replace(plane, sample_index=index, indices=plane.indices | {axis: index})
        for index in range(plane.header.keyframe.samplesperpixel)
    ]


def _split_axes(series: Any, path: Path) -> tuple[str, str]:
    """Return the axes that span pages, and the axis that spans samples ("" for color)."""
    keyframe = series.keyframe
    axes = series.axes.upper()
    page_axis_count = len(axes) - len(keyframe.axes)
    page_axes = axes[:page_axis_count]
    plane_axes = axes[page_axis_count:]
    if plane_axes.find("YX") != keyframe.axes.find("YX"):
        raise _build_axes_error(series, path)
    sample_axis = plane_axes.replace("YX", "")
    is_rgb = keyframe.photometric == PHOTOMETRIC.RGB
    has_rgb_samples = is_rgb and keyframe.samplesperpixel == RGB_CHANNEL_COUNT
    if sample_axis == "S" or (plane_axes == "YXC" and has_rgb_samples):
        sample_axis = "C" if has_channel_samples(keyframe) else ""
    # ImageJ has no RGB channel axis. A writer that is given no axes labels the slices as "C".
    is_mislabeled = series.kind == "imagej" and page_axes == "C" and is_rgb
    if is_mislabeled or (len(page_axes) == 1 and page_axes in _UNNAMED_AXES):
        page_axes = "Z"
    return page_axes, sample_axis


def _list_headers(series: Any, page_count: int, path: Path) -> list[tuple[Any, int]]:
    """Return each page's header (None if it is missing) and data shift."""
    if series.is_multifile or series.dataoffset is None:
        return [(header, 0) for header in series]
    # A contiguous series need not have more than its first header, as in large ImageJ files.
    if series.dataoffset + series.nbytes > series.keyframe.parent.filehandle.size:
        raise build_read_error(path, f"the last of its {page_count} pages are missing")
    return [(series[0], index * series.keyframe.nbytes) for index in range(page_count)]


def _build_axes_error(series: Any, path: Path) -> InputError:
    """Return the error for a series whose axes do not form a hyperstack."""
    return InputError(
        f"{path} is not one z stack, since it has axes {series.axes} of shape {series.shape}: "
        "save it with no axes but T, C and Z before Y and X"
    )
