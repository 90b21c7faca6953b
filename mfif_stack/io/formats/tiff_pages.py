"""Convert the planes of a TIFF data set to pages that decode their pixels and tags on demand."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import tifffile
from PIL.TiffImagePlugin import ICCPROFILE, IPTC_NAA_CHUNK, XMP

from mfif_stack.io import exif, logs
from mfif_stack.io.acquisition import Acquisition, get_plane_key
from mfif_stack.io.formats import tiff_pixels
from mfif_stack.io.formats.tiff_series import Plane
from mfif_stack.io.page import Page
from mfif_stack.io.read_errors import build_read_error
from mfif_stack.io.tags import (
    IDENTITY_ORIENTATION,
    Tags,
    build_resolution_tags,
    normalize_orientation,
)
from mfif_stack.io.units import MICRONS_PER_CENTIMETER


def build_pages(
    planes: list[Plane],
    path: Path,
    acquisition: Acquisition | None,
    z_positions: dict[tuple[int, ...], float],
) -> list[Page]:
    """Build a page for each plane.

    Args:
        planes: The planes of the data set, which may be in several files.
        path: The file that was opened, as the user gave it.
        acquisition: The metadata of the data set, if it is a microscope's.
        z_positions: The known positions in microns, by `get_plane_key`.

    Returns:
        The pages, grouped by file.

    Raises:
        InputError: A plane uses an unsupported feature, or its file is truncated.
    """
    resolution_tags = {}
    if acquisition and acquisition.pixel_size:  # for programs that read neither OME nor ImageJ
        pixels_per_centimeter = [MICRONS_PER_CENTIMETER / size for size in acquisition.pixel_size]
        resolution_tags = build_resolution_tags(pixels_per_centimeter, exif.CENTIMETER)
    pages = []
    for member_path, member_planes in _group_by_file(planes, path).items():
        first_offset = member_planes[0].header.offset
        for page_number, plane in enumerate(member_planes, 1):
            name = str(member_path)
            if len(member_planes) > 1:
                name += f" (page {page_number})"
            offsets = (first_offset, plane.header.offset)
            read_tags = partial(_read_tags, member_path, offsets, resolution_tags)
            z = z_positions.get(get_plane_key(plane.indices))
            pages.append(_build_page(plane, member_path, name, read_tags, acquisition, z))
    return pages


def _group_by_file(planes: list[Plane], path: Path) -> dict[Path, list[Plane]]:
    """Return the planes of each file, whose path has the directory of `path` where possible."""
    resolved_path = path.resolve()

    @cache
    def get_member_path(resolved_member: str) -> Path:
        member_path = Path(resolved_member)
        if member_path == resolved_path:
            return path
        sibling_path = path.with_name(member_path.name)
        return sibling_path if sibling_path.resolve() == member_path else member_path

    planes_by_path = defaultdict(list)
    for plane in planes:
        member_path = get_member_path(plane.header.parent.filehandle.path)
        planes_by_path[member_path].append(plane)
    return planes_by_path


def _build_page(
    plane: Plane,
    path: Path,
    name: str,
    read_tags: Callable[[], Tags],
    acquisition: Acquisition | None,
    z: float | None,
) -> Page:
    """Check that `plane` can be decoded, and return its page."""
    header = plane.header
    keyframe = header.keyframe
    tiff_pixels.check_supported(keyframe, name)
    _check_data_in_file(header, plane.data_shift, name)
    notes: tuple[str, ...] = ()
    if plane.sample_index is None:
        sample_indices = tiff_pixels.select_samples(keyframe)
        omitted_count = keyframe.samplesperpixel - len(sample_indices)
        if omitted_count:
            notes = (f"channels that are neither colour nor alpha are omitted: {omitted_count}",)
    else:
        sample_indices = [plane.sample_index]
    has_acquisition = acquisition is not None
    layout = tiff_pixels.get_layout(keyframe, sample_indices, has_acquisition=has_acquisition)
    decode_pixels = partial(
        tiff_pixels.decode_page,
        path,
        header.offset,
        header.index,
        plane.data_shift,
        sample_indices,
        has_acquisition=has_acquisition,
    )
    stored_orientation = keyframe.tags.valueof(exif.ORIENTATION, IDENTITY_ORIENTATION)
    return Page(
        path=path,
        name=name,
        stored_layout=layout,
        orientation=normalize_orientation(int(stored_orientation)),
        decode_pixels=decode_pixels,
        read_tags=read_tags,
        acquisition=acquisition,
        z=z,
        indices=plane.indices,
        notes=notes,
    )


def _check_data_in_file(header: Any, data_shift: int, name: str) -> None:
    """Raise InputError if the page has no strips or tiles, or one ends after the file does."""
    segments = zip(header.dataoffsets, header.databytecounts, strict=False)
    segment_ends = [offset + byte_count for offset, byte_count in segments]
    if not segment_ends or max(segment_ends) + data_shift > header.parent.filehandle.size:
        raise build_read_error(name, "its pixels lie past the end of the file")


def _read_tags(path: Path, offsets: tuple[int, int], resolution_tags: exif.Directory) -> Tags:
    """Read the first page's tags, which may apply to all pages, and then a page's own over them."""
    directory: exif.Directory = {}
    blocks = dict.fromkeys((XMP, IPTC_NAA_CHUNK, ICCPROFILE), b"")
    with logs.capture_logs("tifffile"), tifffile.TiffFile(path) as file:
        for offset in dict.fromkeys(offsets):
            header = tiff_pixels.read_header(file, offset)
            with path.open("rb") as stream:
                directory |= exif.read_directory(stream, offset)
                for tag_code in blocks:
                    tag = header.tags.get(tag_code)
                    if tag:
                        stream.seek(tag.valueoffset)
                        blocks[tag_code] = stream.read(tag.valuebytecount)
        if file.is_imagej or file.is_ome or file.is_shaped:  # the description is not a caption
            directory.pop(exif.DESCRIPTION, None)
    return Tags(
        directory | resolution_tags,
        xmp=blocks[XMP].rstrip(b"\0"),
        iptc=blocks[IPTC_NAA_CHUNK],
        icc=blocks[ICCPROFILE],
    )
