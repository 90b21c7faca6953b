"""Open a stack, and check that its frames are consistent."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_stack.errors import InputError
from mfif_stack.frames import compute_gradient_energy
from mfif_stack.io.acquisition import MIN_FRAME_COUNT
from mfif_stack.io.color_profiles import compute_color_space_key
from mfif_stack.io.datasets import merge_datasets
from mfif_stack.io.directory import describe_unread_entries, read_directory, read_files
from mfif_stack.io.hyperstack import split_hyperstack
from mfif_stack.io.orientation import correct_orientations
from mfif_stack.io.page import Page
from mfif_stack.io.reading import RAW_SUFFIXES

PathLike = str | os.PathLike[str]


class Stack(Sequence[NDArray]):
    """A sequence of frames that stay on disk. `read_stack` and `read_hyperstack` return it.

    `stack[index]` decodes one frame, on every access, into an array of shape height x width
    (x channels) in the file's own type, with its EXIF orientation applied. It raises `InputError`
    if the pixels are damaged or contain NaN. A slice is another `Stack`, and `list(stack)` loads
    all frames into memory.

    Attributes:
        names: A string for each frame: its path, with a page number if the file has several.
        z: A position for each frame in microns: the stage's or, if the metadata has none, the
            frame's index times the z step. None if it has neither. `depth_from_focus` uses these
            as its default `distances`.
        reference: The index of the middle frame, whose metadata `write_image` copies by default.
            Of two middle frames it is the sharper one, so reading it decodes both.
        notes: Messages about contents that were not read, such as an incomplete time point.
        source_paths: The set of all input files, including those of other channels and time
            points. `write_image(..., like=stack)` never replaces one of them.
        directory: The directory that was read, or None if files were given.
        has_acquisition: Whether the metadata or the file names identify a microscope's data.
        has_z_order: Whether they also give each frame's index along z.
        frame_bytes: The size of one decoded frame.
        is_raw: Whether the frames are camera RAW files.
        pages: The parsed header of each frame. Its type is internal, and may change.
    """

    def __init__(
        self,
        pages: Sequence[Page],
        directory: Path | None = None,
        notes: tuple[str, ...] = (),
        source_paths: frozenset[Path] = frozenset(),
    ) -> None:
        """Store the attributes. An empty `source_paths` selects the files of `pages`."""
        self.pages = list(pages)
        self.directory = directory
        self.notes = notes
        self.names = [page.name for page in pages]
        self.source_paths = source_paths or frozenset(page.path for page in pages)

    def __len__(self) -> int:
        """Return the frame count."""
        return len(self.pages)

    def __getitem__(self, index: Any) -> Any:
        """Decode the frame at an integer index, or return a `Stack` for a slice."""
        if isinstance(index, slice):
            return Stack(self.pages[index], self.directory, self.notes, self.source_paths)
        return self.pages[index].read_image()

    def __repr__(self) -> str:
        """Return the frame count, and the size, channels and type of the frames."""
        labels = ", ".join(self.pages[0].layout.format_labels())
        return f"<Stack of {len(self)} frames: {labels}>"

    @property
    def frame_bytes(self) -> int:
        """The size of one decoded frame."""
        layout = self.pages[0].layout
        return layout.height * layout.width * layout.channel_count * np.dtype(layout.dtype).itemsize

    @property
    def is_raw(self) -> bool:
        """Whether the frames are camera RAW files."""
        return self.pages[0].path.suffix.lower() in RAW_SUFFIXES

    @property
    def has_acquisition(self) -> bool:
        """Whether metadata or file names identify the frames as a microscope's measurements."""
        return all(page.acquisition for page in self.pages)

    @property
    def has_z_order(self) -> bool:
        """Whether a microscope's metadata or file names give each frame's index along z."""
        return all(page.acquisition and page.acquisition.has_z_order for page in self.pages)

    @property
    def z(self) -> list[float] | None:
        """Each frame's stage position in microns or, failing that, its index times the z step."""
        return [page.z for page in self.pages if page.z is not None] or None

    @property
    def reference(self) -> int:
        """The index of the middle frame or, of two, the one with more gradient energy."""
        middle_index = len(self) // 2
        if len(self) % 2:
            return middle_index
        candidates = (middle_index - 1, middle_index)
        return max(candidates, key=lambda index: compute_gradient_energy(self[index]))


def read_stack(source: PathLike | Iterable[PathLike], *, outputs: Iterable[PathLike] = ()) -> Stack:
    """Open a focus stack, and check from the headers that its frames are consistent.

    Args:
        source: A directory, whose images are read in numeric order (f2 before f10); a multi-page
            TIFF; one file of a multi-file OME-TIFF set; or several files, which are read in the
            order given unless their metadata or names give a z axis.
        outputs: Files in the directory that are not frames, such as another program's result.
            Files from `write_image(..., like=stack)` are excluded automatically.

    Returns:
        A `Stack` of at least 2 frames, which decodes each frame when it is accessed.

    Raises:
        InputError: There are fewer than 2 frames; a file cannot be read; a frame differs from the
            others in size, type, channels or color profile; or the data has several channels or
            time points, which `read_hyperstack` opens. The message names the file.
    """
    hyperstack = read_hyperstack(source, outputs=outputs)
    time_point_count = len(hyperstack)
    channel_count = len(hyperstack[0])
    stack = hyperstack[0][0]
    if time_point_count > 1 or channel_count > 1:
        raise InputError(
            f"{stack.pages[0].path} has {time_point_count} time points and {channel_count} "
            "channels; expected 1 of each: open it with read_hyperstack"
        )
    return stack


def read_hyperstack(
    source: PathLike | Iterable[PathLike], *, outputs: Iterable[PathLike] = ()
) -> list[list[Stack]]:
    """Open microscope data as one focus stack for each time point and channel.

    The axes come from ImageJ, OME or Micro-Manager metadata, or from file names such as
    `cell_t0_c1_z12.tif`. Incomplete time points are omitted, and listed in `Stack.notes`.

    Args:
        source: A directory, a multi-page TIFF, one file of a multi-file OME-TIFF set, or several
            files. Of a set, one file selects all members, and several select only themselves.
        outputs: Files in the directory that are not frames, such as another program's result.
            Files from `write_image(..., like=stack)` are excluded automatically.

    Returns:
        Nested lists of `Stack`, indexed as `[time][channel]`. An axis that the data lacks has
        length 1, so an ordinary stack is `[[stack]]`. Pass one time point to `fuse_channels`.

    Raises:
        InputError: There are fewer than 2 frames, no z axis or no complete time point; a file
            cannot be read; or a frame differs from the others in size, type, channels or color
            profile. The message names the file.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else source
    paths = [Path(path) for path in sources]
    directory = paths[0] if len(paths) == 1 and paths[0].is_dir() else None
    if directory:
        excluded_paths = {Path(output).resolve() for output in outputs}
        datasets = read_directory(directory, excluded_paths)
    else:
        datasets = read_files(paths)
    pages = merge_datasets(datasets, is_listed=directory is None and len(paths) > 1)
    _check_frame_count(pages, directory)
    pages = correct_orientations(pages)
    _check_layouts(pages)
    _check_profiles([dataset[0] for dataset in datasets])

    time_points, omission_notes = split_hyperstack(pages)
    page_notes: dict[str, None] = {}  # an ordered set
    for page in pages:
        page_notes |= dict.fromkeys(page.notes)
    notes = (*page_notes, *omission_notes)
    source_paths = frozenset(page.path for page in pages)
    hyperstack = []
    for channels in time_points:
        hyperstack.append([Stack(z_pages, directory, notes, source_paths) for z_pages in channels])
    return hyperstack


def _check_frame_count(pages: list[Page], directory: Path | None) -> None:
    """Raise InputError for too few pages. `split_hyperstack` reports it for pages with axes."""
    has_axes = pages and pages[0].acquisition and pages[0].acquisition.sizes
    if has_axes or len(pages) >= MIN_FRAME_COUNT:
        return
    found = f"only {pages[0].name}" if pages else f"no images in {directory or '[]'}"
    advice = describe_unread_entries(directory) if directory else ""
    raise InputError(f"a stack needs at least {MIN_FRAME_COUNT} frames, but found {found}{advice}")


def _check_layouts(pages: list[Page]) -> None:
    """Raise InputError for the first page whose size or type differs from the majority's."""
    majority_layout = Counter(page.layout for page in pages).most_common(1)[0][0]
    majority_page = next(page for page in pages if page.layout == majority_layout)
    for page in pages:
        page.layout.validate_match(page.name, majority_layout, majority_page.name)


def _check_profiles(pages: list[Page]) -> None:
    """Raise InputError for the first page whose color space differs from the majority's."""
    if len({page.tags.icc for page in pages}) == 1:
        return
    keys = [compute_color_space_key(page.tags.icc) for page in pages]
    majority_key = Counter(keys).most_common(1)[0][0]
    majority_page = pages[keys.index(majority_key)]
    for page, key in zip(pages, keys, strict=True):
        if key != majority_key:
            raise InputError(
                f"{page.name} and {majority_page.name} have different colour profiles: "
                "convert them to one"
            )
