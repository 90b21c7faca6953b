"""EXIF tags with their stored types, read and written through Pillow's TIFF directories.

EXIF has the layout of a TIFF file, so one reader and one writer serve every format.
"""

import struct
from contextlib import suppress
from io import BytesIO
from typing import IO, Any

from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import ASCII, LONG

#: An image file directory (IFD): the TIFF type and the value of each tag code. The value of a tag
#: in `_SUBDIRECTORY_TAGS` is another directory.
Directory = dict[int, tuple[int, Any]]

# Tag codes of the first directory (TIFF 6.0 and Exif 2.3).
DOCUMENT_NAME = 269
DESCRIPTION = 270
MAKE = 271
MODEL = 272
ORIENTATION = 274
X_RESOLUTION = 282
Y_RESOLUTION = 283
PAGE_NAME = 285
RESOLUTION_UNIT = 296
SOFTWARE = 305
DATE_TIME = 306
ARTIST = 315
HOST_COMPUTER = 316
COPYRIGHT = 33432
PHOTO = 0x8769
GPS = 0x8825
# Microsoft's extensions of the first directory.
RATING = 18246
RATING_PERCENT = 18249
_WINDOWS_TEXT_TAGS = range(40091, 40096)  # title, comment, author, keywords and subject
# Tag codes of the PHOTO directory.
SUBJECT_AREA = 0x9214
MAKER_NOTE = 0x927C
COLOR_SPACE = 0xA001
WIDTH = 0xA002
HEIGHT = 0xA003
INTEROP = 0xA005
# The tag code of the INTEROP directory.
INTEROP_INDEX = 1
# Values of COLOR_SPACE.
SRGB = 1
ADOBE_RGB = 2
# Values of RESOLUTION_UNIT.
NO_UNIT = 1
INCH = 2
CENTIMETER = 3

#: The header of a little-endian TIFF structure with 32-bit offsets.
TIFF_HEADER = b"II*\0\x08\0\0\0"
#: The header of a little-endian BigTIFF structure, which has 64-bit offsets.
BIGTIFF_HEADER = b"II+\0\x08\0\0\0" + bytes(8)
#: The bytes before the TIFF structure in a JPEG's APP1 segment.
SEGMENT_PREFIX = b"Exif\0\0"

_SUBDIRECTORY_TAGS = (PHOTO, GPS, INTEROP)
#: The tags that are read from the first directory. Its others describe its own file's layout.
_DESCRIPTIVE_TAGS = {
    DOCUMENT_NAME, DESCRIPTION, MAKE, MODEL, PAGE_NAME, DATE_TIME, ARTIST, HOST_COMPUTER,
    COPYRIGHT, RATING, RATING_PERCENT, *_WINDOWS_TEXT_TAGS, ORIENTATION, SOFTWARE, X_RESOLUTION,
    Y_RESOLUTION, RESOLUTION_UNIT, PHOTO, GPS,
}  # fmt: skip
#: Invalid in another file: the maker note contains offsets, and the subject area has coordinates
#: from before the orientation is applied.
_FILE_SPECIFIC_TAGS = {MAKER_NOTE, SUBJECT_AREA}
#: What Pillow raises for a malformed tag or directory.
_MALFORMED_TAG_ERRORS = (
    SyntaxError, struct.error, ValueError, TypeError, AttributeError, LookupError,
    ArithmeticError, OSError,
)  # fmt: skip


def read_directory(file: IO[bytes], offset: int | None = None) -> Directory:
    """Read the descriptive tags of a TIFF structure.

    Args:
        file: A seekable stream whose byte 0 is the start of the TIFF header.
        offset: The byte offset of the directory. None selects the first.

    Returns:
        The tags and their subdirectories, without any that are malformed. Text values are bytes.
    """
    return _read_tags(file, _read_header(file), offset, ())


def parse_directory(data: bytes) -> Directory:
    """Parse the descriptive tags of an EXIF block.

    Args:
        data: A TIFF structure, with or without `SEGMENT_PREFIX`. It may be empty.

    Returns:
        The tags, as from `read_directory`.
    """
    if not data:
        return {}
    return read_directory(BytesIO(data.removeprefix(SEGMENT_PREFIX)))


def _read_header(file: IO[bytes]) -> bytes:
    """Return the header with TIFF's magic number, which some RAW formats replace with their own."""
    file.seek(0)
    header = file.read(len(BIGTIFF_HEADER))
    is_bigtiff = header[2:4] in (b"+\0", b"\0+")
    if is_bigtiff:
        return header
    magic_number = b"*\0" if header.startswith(b"II") else b"\0*"
    return header[:2] + magic_number + header[4:8]


def _read_tags(
    file: IO[bytes], header: bytes, offset: int | None, parent_tags: tuple[int, ...]
) -> Directory:
    """Read the directory at `offset`, which `parent_tags` lead to, and its subdirectories."""
    directory: Directory = {}
    with suppress(*_MALFORMED_TAG_ERRORS):
        ifd = ImageFileDirectory_v2(header, group=parent_tags[-1] if parent_tags else None)
        file.seek(ifd.next if offset is None else offset)
        ifd.load(file)
        if parent_tags:  # a repeated parent tag would recurse without end
            tags = set(ifd) - _FILE_SPECIFIC_TAGS - set(parent_tags)
        else:
            tags = _DESCRIPTIVE_TAGS & set(ifd)
        for tag in tags:
            with suppress(*_MALFORMED_TAG_ERRORS):
                tag_type = ifd.tagtype[tag]
                value = ifd[tag]
                if tag in _SUBDIRECTORY_TAGS:
                    tag_type = LONG
                    value = _read_tags(file, header, value, (*parent_tags, tag))
                elif tag_type == ASCII:  # Pillow decodes as Latin-1, which preserves UTF-8 bytes
                    value = "".join(value).encode("latin-1")
                directory[tag] = (tag_type, value)
    return directory


def get_value(directory: Directory, *tag_path: int) -> Any:
    """Look up the value of a tag.

    Args:
        directory: The directory in which the lookup starts.
        *tag_path: The codes of the subdirectories that contain the tag, then its own code.

    Returns:
        The value without its type, or None if the tag or one of the subdirectories is absent.
    """
    value: Any = directory
    for tag in tag_path:
        if not value or tag not in value:
            return None
        _, value = value[tag]
    return value


def serialize_directory(directory: Directory, header: bytes = TIFF_HEADER) -> bytes:
    """Serialize tags as a TIFF structure, without those that Pillow cannot encode.

    Args:
        directory: The tags of the first directory, with their subdirectories.
        header: `TIFF_HEADER` or `BIGTIFF_HEADER`.

    Returns:
        The header, the subdirectories and then the first directory, so that pixels can follow.
    """
    data = bytearray(header)
    first_offset = _append_directory(data, directory, header, None)
    offset_size = len(header) // 2  # the second half of a header is the first directory's offset
    data[offset_size : len(header)] = first_offset.to_bytes(offset_size, "little")
    return bytes(data)


def _append_directory(
    data: bytearray, directory: Directory, header: bytes, parent_tag: int | None
) -> int:
    """Append the subdirectories and then `directory` to `data`; return the offset of the latter."""
    entries: Directory = {}
    for tag, (tag_type, value) in directory.items():
        if tag not in _SUBDIRECTORY_TAGS:
            with suppress(*_MALFORMED_TAG_ERRORS):  # a malformed tag must not fail the write
                _build_ifd({tag: (tag_type, value)}, header, parent_tag).tobytes()
                entries[tag] = (tag_type, value)
        elif value:
            entries[tag] = (LONG, _append_directory(data, value, header, tag))
    offset = len(data)
    ifd = _build_ifd(entries, header, parent_tag)
    data.extend(ifd.tobytes(offset))
    return offset


def _build_ifd(
    directory: Directory, header: bytes, parent_tag: int | None
) -> ImageFileDirectory_v2:
    """Convert a directory whose subdirectories are given as offsets to Pillow's class."""
    ifd = ImageFileDirectory_v2(header, group=parent_tag)
    for tag, (tag_type, value) in directory.items():
        ifd.tagtype[tag] = tag_type
        ifd[tag] = value
    return ifd
