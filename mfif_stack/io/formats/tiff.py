"""Open a TIFF file, or the multi-file set that it belongs to, and check that it is complete."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import tifffile
from tifffile import PHOTOMETRIC

from mfif_stack.errors import InputError
from mfif_stack.io import logs
from mfif_stack.io.acquisition import is_ome_path
from mfif_stack.io.formats import ome, raw
from mfif_stack.io.formats.tiff_acquisition import read_acquisition, read_z_positions
from mfif_stack.io.formats.tiff_pages import build_pages
from mfif_stack.io.formats.tiff_series import find_series, list_plain_planes, list_series_planes
from mfif_stack.io.page import Page
from mfif_stack.io.read_errors import build_read_error

#: tifffile logs these, and continues with the pages that it has found so far.
_BROKEN_PAGE_CHAIN_PATTERN = re.compile("corrupted tag list|invalid (page offset|offset to)")
#: tifffile logs this if the ImageDescription tag points past the end of the file.
_MISSING_DESCRIPTION_PATTERN = re.compile("TiffTag 270 .* invalid value offset")
_RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_CFA_PATTERN_TAG = 33422
_KODAK_RAW_TAG = 65024
#: The bytes that follow the TIFF header of a Canon CR2 file, and their offset.
_CR2_SIGNATURE = b"CR\x02"
_CR2_SIGNATURE_OFFSET = 8


def read_pages(path: Path) -> list[Page]:
    """Read the headers of a TIFF file.

    Args:
        path: The file. It may be a member of a multi-file set, or camera RAW with a TIFF suffix.

    Returns:
        A page for each plane of the data set, without previews.

    Raises:
        InputError: The data set is truncated, lacks a file, uses an unsupported feature, or has
            several series or an axis other than T, C and Z.
    """
    with logs.capture_logs("tifffile") as messages, tifffile.TiffFile(path) as file:
        page_count = len(file.pages)
        _check_page_chain(path, messages, page_count)
        if _is_camera_raw(file):
            return raw.read_pages(path)
        _check_description(file, path, messages)
        with _open_dataset(file, path) as (dataset_file, ome_root):
            pages = _read_dataset(file, dataset_file, ome_root, path)
        _check_page_chain(path, messages, page_count)
    return pages


def _check_page_chain(path: Path, messages: list[str], page_count: int) -> None:
    """Raise InputError if there is no page, or tifffile logged an invalid link between pages."""
    if not page_count or _BROKEN_PAGE_CHAIN_PATTERN.search(" ".join(messages)):
        raise build_read_error(path, f"its pages end early, after {page_count}")


def _check_description(file: Any, path: Path, messages: list[str]) -> None:
    """Raise InputError if the OME-XML is missing, since channels would be read as focus steps."""
    if file.is_ome or file.is_imagej or file.is_mmstack:
        return
    # OME-XML is written last, so it is the first part that a truncated file lacks.
    is_truncated = any(_MISSING_DESCRIPTION_PATTERN.search(message) for message in messages)
    is_truncated |= "<OME " in file.pages.first.description
    if len(file.pages) > 1 and (is_truncated or (is_ome_path(path) and not file.is_shaped)):
        raise InputError(
            f"{path} is incomplete or truncated: the metadata that gives its axes is missing"
        )


def _is_camera_raw(file: Any) -> bool:
    """Detect RAW by content. Its first page is usually a thumbnail that decodes without error."""
    first_header = file.pages.first
    file.filehandle.seek(_CR2_SIGNATURE_OFFSET)
    is_cr2 = file.filehandle.read(len(_CR2_SIGNATURE)) == _CR2_SIGNATURE
    if is_cr2 or _KODAK_RAW_TAG in first_header.tags:
        return True
    child_headers = list(first_header.pages or ())
    if any(header.photometric in _RAW_PHOTOMETRICS for header in (first_header, *child_headers)):
        return True
    if any(_CFA_PATTERN_TAG in header.tags for header in child_headers):
        return True
    return first_header.is_reduced and "Make" in first_header.tags and len(file.pages) == 1


@contextmanager
def _open_dataset(file: Any, path: Path) -> Iterator[tuple[Any, Element | None]]:
    """Yield the TiffFile whose series describe `path`, and its OME-XML if it has any."""
    root = ome.parse_xml(file.ome_metadata, path) if file.is_ome else None
    metadata_path = None if root is None else ome.find_metadata_file(root, path)
    if metadata_path is None:
        yield file, root
        return
    if metadata_path.suffix.lower() in (".ome", ".xml"):
        dataset_file = tifffile.TiffFile(path, omexml=metadata_path.read_text("utf-8-sig"))
    else:
        dataset_file = tifffile.TiffFile(metadata_path)
    with dataset_file:
        yield dataset_file, ome.parse_xml(dataset_file.ome_metadata or "", metadata_path)


def _read_dataset(file: Any, dataset_file: Any, ome_root: Element | None, path: Path) -> list[Page]:
    """Return the pages of the series of `dataset_file` that `path`, opened as `file`, is in."""
    # This also rejects members outside the directory, before tifffile would open them.
    members = [] if ome_root is None else ome.list_members(ome_root, path)
    series = find_series(dataset_file, path)
    if series is None:
        _check_no_declared_axes(file, ome_root, members, path)
        planes, sizes = list_plain_planes(file)
    else:
        planes, sizes = list_series_planes(series, path)
    width = planes[0].header.keyframe.imagewidth
    pixels_element = None if ome_root is None else ome.find_pixels(ome_root, path, width)
    acquisition = read_acquisition(file, series, pixels_element, planes, sizes)
    z_positions = read_z_positions(pixels_element, acquisition, planes)
    return build_pages(planes, path, acquisition, z_positions)


def _check_no_declared_axes(
    file: Any, ome_root: Element | None, members: list[Path], path: Path
) -> None:
    """Raise InputError if the metadata declares axes that tifffile could not apply to the pages."""
    page_count = len(file.pages)
    sample_count = file.pages.first.samplesperpixel
    if ome_root is not None and ome.has_channels_or_time_points(ome_root, sample_count):
        missing_names = [member.name for member in members if not member.is_file()]
        if missing_names:
            raise InputError(f"{path} belongs to a set whose file {missing_names[0]} is missing")
        raise InputError(f"{path} has OME metadata that does not match its {page_count} pages")
    metadata = file.imagej_metadata or {}
    declared_count = prod(metadata.get(key, 1) for key in ("channels", "slices", "frames"))
    declared_count = max(declared_count, metadata.get("images", 1))
    if ome_root is None and declared_count > 1:
        raise InputError(
            f"{path} is incomplete or truncated: its ImageJ metadata declares {declared_count} "
            "planes, and some are missing"
        )
