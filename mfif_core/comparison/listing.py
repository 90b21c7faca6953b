"""List the image files of a directory of sources or results."""

from pathlib import Path

from mfif_stack.errors import InputError
from mfif_stack.io.order import sort_paths_numerically
from mfif_stack.io.reading import IMAGE_SUFFIXES

#: Hidden files, and the metadata directory that macOS adds to a ZIP archive.
_IGNORED_PREFIXES = (".", "__MACOSX")


def list_images(directory: Path) -> tuple[list[Path], list[Path]]:
    """List a directory, without its hidden entries.

    Args:
        directory: The directory to list.

    Returns:
        Its image files, and its subdirectories that contain an image at any depth. Each list is
        in natural order, with 2 before 10.

    Raises:
        InputError: `directory` does not exist, or is a file.
    """
    if not directory.is_dir():
        reason = "not a directory" if directory.exists() else "no such directory"
        raise InputError(f"{directory}: {reason}")
    image_paths = []
    subdirectories = []
    for path in directory.iterdir():
        if path.name.startswith(_IGNORED_PREFIXES):
            continue
        if path.is_dir():
            if any(list_images(path)):
                subdirectories.append(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            image_paths.append(path)
    return sort_paths_numerically(image_paths), sort_paths_numerically(subdirectories)


def get_only_path(paths: list[Path], pair_name: str) -> Path:
    """Require that only one file has a role, such as source A of a pair.

    Args:
        paths: At least one file that matches the role.
        pair_name: The pair's name, for the error message.

    Returns:
        The one path.

    Raises:
        InputError: There are several.
    """
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} both match the pair {pair_name}: keep one")
    return paths[0]
