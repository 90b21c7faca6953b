"""Find the input files in a directory, and read each data set among them once.

A data set is the list of pages of one file, or of all files of a multi-file set.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import MIN_FRAME_COUNT
from mfif_stack.io.order import sort_paths_numerically
from mfif_stack.io.page import Page
from mfif_stack.io.reading import IMAGE_SUFFIXES, RAW_SUFFIXES, read_pages

_READABLE_SUFFIXES = IMAGE_SUFFIXES | RAW_SUFFIXES
#: The suffixes of files that accompany images.
_SIDECAR_SUFFIXES = {"", ".csv", ".db", ".ini", ".json", ".md", ".ome", ".txt", ".xml", ".xmp"}


def _list_entries(directory: Path) -> list[Path]:
    """Return the files and subdirectories, without hidden ones and macOS archive metadata."""
    return [path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX"))]


def _list_files(directory: Path) -> list[Path]:
    """Return the visible entries that are not directories."""
    return [path for path in _list_entries(directory) if not path.is_dir()]


def _has_images(directory: Path) -> bool:
    """Return True if a visible file has a readable suffix."""
    return any(path.suffix.lower() in _READABLE_SUFFIXES for path in _list_files(directory))


def _read_datasets(paths: Iterable[Path]) -> list[list[Page]]:
    """Read each file, except the members of a multi-file set that was already read."""
    datasets = []
    members: set[Path] = set()
    for path in paths:
        if members and path.resolve() in members:
            continue
        pages = read_pages(path)
        datasets.append(pages)
        member_paths = {page.path for page in pages}
        if len(member_paths) > 1:
            members.update(member.resolve() for member in member_paths)
    return datasets


def read_files(paths: Sequence[Path]) -> list[list[Page]]:
    """Read the headers of listed files.

    Args:
        paths: The files. One member of a multi-file set selects the whole set, and several select
            only their own pages.

    Returns:
        The data sets, in the order of `paths`.

    Raises:
        InputError: One of several paths is a directory, or a file cannot be read.
    """
    if len(paths) == 1:
        return _read_datasets(paths)
    for path in paths:
        if path.is_dir():
            raise InputError(
                f"{path} is a directory: give one directory, or use --out-dir for several stacks"
            )
    datasets = _read_datasets(paths)
    page_count = sum(map(len, datasets))
    if len(datasets) == len(paths) == page_count:
        return datasets
    listed_paths = {path.resolve() for path in paths}
    listed_datasets = []
    for pages in datasets:
        listed_datasets.append([page for page in pages if page.path.resolve() in listed_paths])
    return listed_datasets


def read_directory(directory: Path, excluded_paths: set[Path]) -> list[list[Page]]:
    """Read the headers of the frames in a directory.

    Hidden files and sidecars are excluded. Results of mfif are excluded unless there is no other
    image. RAW files are read only if the other formats give too few frames for a stack.

    Args:
        directory: The directory. Its subdirectories are ignored.
        excluded_paths: Resolved paths of further files to exclude.

    Returns:
        The data sets in numeric order; none if there are no images.

    Raises:
        InputError: A file with a readable suffix cannot be read.
    """
    paths = [path for path in _list_files(directory) if path.resolve() not in excluded_paths]
    image_paths = sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)
    datasets = _read_datasets(image_paths)
    inputs = [pages for pages in datasets if not pages[0].tags.is_result]
    raw_paths = [path for path in paths if path.suffix.lower() in RAW_SUFFIXES]
    if raw_paths and sum(map(len, inputs)) < MIN_FRAME_COUNT:
        return _read_datasets(sort_paths_numerically(raw_paths))
    by_path = {pages[0].path: pages for pages in inputs or datasets}
    return [by_path[path] for path in sort_paths_numerically(list(by_path))]


def find_stack_directories(directory: Path) -> list[Path]:
    """Find the stacks of a batch.

    Args:
        directory: A directory that may have one subdirectory for each stack.

    Returns:
        The subdirectories that contain images, in numeric order; none if `directory` itself does.
    """
    if _has_images(directory):
        return []
    subdirectories = [path for path in _list_entries(directory) if path.is_dir()]
    return sort_paths_numerically([path for path in subdirectories if _has_images(path)])


def describe_unread_entries(directory: Path) -> str:
    """Explain why a directory gave too few frames.

    Args:
        directory: The directory that was read.

    Returns:
        A clause for the end of an error message, about subdirectories with images or unsupported
        suffixes; "" if there are neither.
    """
    if find_stack_directories(directory):
        return "; its subdirectories contain images: give one of them, or use --out-dir for all"
    suffixes = {path.suffix.lower() for path in _list_files(directory)}
    unsupported_suffixes = sorted(suffixes - _READABLE_SUFFIXES - _SIDECAR_SUFFIXES)
    if not unsupported_suffixes:
        return ""
    return f"; {', '.join(unsupported_suffixes)} files cannot be read: convert them to TIFF"


def is_input_file(path: Path, sources: Iterable[Path]) -> bool:
    """Decide whether a file must be protected from overwriting.

    Args:
        path: An existing file.
        sources: The input files and directories. Those that do not exist are ignored.

    Returns:
        True if `path` is one of `sources`, or is in one and is not a readable result of mfif.
    """
    sources = [source for source in sources if source.exists()]
    if any(map(path.samefile, sources)):
        return True
    if not any(map(path.parent.samefile, sources)):
        return False
    try:
        return not read_pages(path)[0].tags.is_result
    except InputError:
        return True
