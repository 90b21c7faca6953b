"""Validate and write the output files of one stack or hyperstack."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from mfif_stack.errors import InputError
from mfif_stack.io.stack import Stack
from mfif_stack.io.writing import (
    TIFF_WRITER,
    WRITER_BY_SUFFIX,
    check_output_path,
    create_output,
    write_image,
)

if TYPE_CHECKING:
    from mfif_stack.io.formats.microscope_writer import HyperstackFile


class OutputFiles(ExitStack):
    """A context manager for output files that may have a time axis and a channel axis.

    A file with such axes is filled one plane at a time, and gets its name when the block ends.
    Any other file is written at once.

    Args:
        stack: The input, whose metadata the outputs inherit.
        kept_axes: The axes that the outputs keep if the input has them: "T" or "TC".
        overwrite: Whether existing files may be replaced.
    """

    def __init__(self, stack: Stack, kept_axes: str, *, overwrite: bool) -> None:
        """Start with no registered file."""
        super().__init__()
        self._stack = stack
        self._overwrite = overwrite
        self._acquisition = stack.pages[0].acquisition
        input_axes = self._acquisition.sizes if self._acquisition else {}
        self._axes = "".join(axis for axis in input_axes if axis in kept_axes)
        self._files: list[tuple[Path | None, bool]] = []
        self._hyperstacks: dict[Path, HyperstackFile] = {}

    def add_file(self, path: Path | None, *, is_map: bool = False) -> None:
        """Validate and register a file.

        Args:
            path: The file; None for an optional output that was not requested.
            is_map: Whether it holds measurements, such as depth or frame indices, and not colors.

        Raises:
            InputError: `path` may not be written, or its format cannot hold the kept axes.
        """
        self._files.append((path, is_map))
        if path is None:
            return
        check_output_path(path, self._stack, overwrite=self._overwrite)
        if self._axes and WRITER_BY_SUFFIX[path.suffix.lower()] != TIFF_WRITER:
            raise InputError(f"{path}: only a .tif holds several channels or time points")

    def write_images(
        self,
        images: Sequence[NDArray | None],
        indices: dict[str, int],
        reference: int,
        *,
        cropped: bool,
    ) -> None:
        """Write one image to each registered file.

        Args:
            images: One for each call of `add_file`, in that order; None skips a file.
            indices: The plane's index on each kept axis, such as {"T": 0, "C": 1}.
            reference: The index of the frame whose metadata is copied.
            cropped: Whether the images are smaller than the frames.
        """
        for (path, is_map), image in zip(self._files, images, strict=True):
            if path is None or image is None:
                continue
            if self._axes:
                hyperstack = self._open_hyperstack(path, image, is_map)
                hyperstack.write_plane(indices, image)
            else:
                write_image(
                    path,
                    image,
                    like=self._stack,
                    reference=reference,
                    overwrite=self._overwrite,
                    cropped=cropped,
                    is_map=is_map,
                )

    def _open_hyperstack(self, path: Path, image: NDArray, is_map: bool) -> HyperstackFile:
        """Return the writer of `path`; the first call creates it, for planes like `image`."""
        from mfif_stack.io.formats.microscope_writer import HyperstackFile

        assert self._acquisition is not None
        if path not in self._hyperstacks:
            temporary_path = self.enter_context(create_output(path, overwrite=self._overwrite))
            self._hyperstacks[path] = HyperstackFile(
                temporary_path, path, self._acquisition, self._axes, image, is_map=is_map
            )
        return self._hyperstacks[path]
