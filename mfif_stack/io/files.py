"""Atomic writes: a file appears complete, or does not appear."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mfif_stack.errors import InputError


def _make_temporary_path(path: Path) -> Path:
    """Return a random hidden path with the directory and the suffix of `path`."""
    return path.with_name(f".mfif-{os.urandom(6).hex()}{path.suffix}")


@contextmanager
def atomic_write(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Rename a temporary file to `path` if the block succeeds, and delete it otherwise.

    Args:
        path: The file that exists once the block succeeds.
        overwrite: Replace an existing file.

    Yields:
        An unused path with the directory and the suffix of `path`, which the block must create.

    Raises:
        InputError: `overwrite` is False and `path` exists when the block ends.
    """
    temporary_path = _make_temporary_path(path)
    try:
        yield temporary_path
        if overwrite:
            temporary_path.replace(path)
        else:
            _rename_exclusively(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _rename_exclusively(source: Path, target: Path) -> None:
    """Give `source` the name `target` by an operation that fails if `target` exists."""
    with suppress(OSError):
        target.hardlink_to(source)
        return
    try:  # FAT and some network file systems have no hard links: reserve the name instead
        target.touch(exist_ok=False)
    except FileExistsError:
        raise build_exists_error(target) from None
    source.replace(target)


def build_exists_error(path: Path) -> InputError:
    """Build the error for an output that exists and may not be replaced.

    Args:
        path: The existing file.

    Returns:
        An error that names the option which allows replacing it.
    """
    return InputError(f"{path} exists: pass --overwrite (overwrite=True) to replace it")


def check_writable(path: Path) -> None:
    """Create and delete a temporary file in the directory of `path`.

    Args:
        path: The file that will be written. It is not modified.

    Raises:
        OSError: The directory does not exist or is not writable.
    """
    # Not `tempfile`: on Windows it retries a PermissionError almost indefinitely.
    temporary_path = _make_temporary_path(path)
    try:
        temporary_path.touch()
    finally:
        with suppress(OSError):
            temporary_path.unlink()
