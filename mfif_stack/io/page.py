"""One image in a file: the contents of its header, and the function that decodes it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import Acquisition
from mfif_stack.io.read_errors import DECODER_ERRORS, build_read_error
from mfif_stack.io.tags import Tags

#: For each EXIF orientation: whether to flip horizontally, and then the number of 90-degree
#: counterclockwise rotations.
_TRANSFORM_BY_ORIENTATION = {
    1: (False, 0),
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}


@dataclass(frozen=True)
class Page:
    """An image whose header a module of `formats` has read, and whose pixels are still on disk.

    Attributes:
        path: The file that contains the pixels.
        name: The path, with a page number if the file has several. Messages use it.
        stored_layout: The size and type before `orientation` is applied.
        orientation: The EXIF orientation, from 1 to 8.
        decode_pixels: Returns the stored pixels, with straight (not premultiplied) alpha.
        read_tags: Returns the metadata. It is lazy, since few pages of a long file need theirs.
        acquisition: The metadata of the data set, if the file is a microscope's.
        z: The position along the optical axis in microns, if the metadata gives one.
        indices: The index on each axis in `acquisition.sizes`, or on "Z" in a multi-page file.
        notes: Messages about contents that `decode_pixels` omits.
    """

    path: Path
    name: str
    stored_layout: pixels.Layout
    orientation: int
    decode_pixels: Callable[[], NDArray]
    read_tags: Callable[[], Tags]
    acquisition: Acquisition | None = None
    z: float | None = None
    indices: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def from_single_image(
        cls,
        path: Path,
        stored_layout: pixels.Layout,
        decode_pixels: Callable[[], NDArray],
        tags: Tags,
        orientation: int | None = None,
    ) -> Page:
        """Build the page of a file that contains one image.

        Args:
            path: The file, which also names the page.
            stored_layout: The size and type of what `decode_pixels` returns.
            decode_pixels: Returns the stored pixels, with straight alpha.
            tags: The file's metadata.
            orientation: The EXIF orientation to apply. None selects the one in `tags`.

        Returns:
            A page without an acquisition.
        """
        orientation = orientation or tags.orientation
        read_tags = partial(replace, tags)  # unlike a lambda, it can be pickled
        return cls(path, str(path), stored_layout, orientation, decode_pixels, read_tags)

    @cached_property
    def tags(self) -> Tags:
        """The metadata, which is read on first access."""
        return self.read_tags()

    @property
    def layout(self) -> pixels.Layout:
        """The size and type after `orientation` is applied."""
        _, rotation_count = _TRANSFORM_BY_ORIENTATION[self.orientation]
        stored = self.stored_layout
        if rotation_count % 2:
            return replace(stored, height=stored.width, width=stored.height)
        return stored

    def read_image(self) -> NDArray:
        """Decode the pixels and apply the orientation.

        Returns:
            A contiguous array of shape (height, width), or (height, width, 2 to 4).

        Raises:
            InputError: The file is damaged, uses an unsupported feature, or has NaN or infinity.
        """
        try:
            image = self.decode_pixels()
        except InputError:
            raise
        except DECODER_ERRORS as error:
            raise build_read_error(self.name, error) from None
        image = apply_orientation(image, self.orientation)
        if image.shape[2:] == (1,):
            image = image[..., 0]
        return pixels.validate_frame(image, self.name)


def apply_orientation(image: NDArray, orientation: int) -> NDArray:
    """Flip and rotate stored pixels as a viewer does.

    Args:
        image: The stored pixels, of shape (height, width) or (height, width, channels).
        orientation: The EXIF orientation, from 1 to 8.

    Returns:
        A view of `image`. Orientations 5 to 8 swap its height and width.
    """
    is_flipped, rotation_count = _TRANSFORM_BY_ORIENTATION[orientation]
    if is_flipped:
        image = image[:, ::-1]
    return np.rot90(image, rotation_count)
