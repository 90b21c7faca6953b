"""The frame that a method receives, and the validation of a stack of arrays."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.errors import InputError

type Frames = Sequence[NDArray] | NDArray

#: The frame count of a pair, which is the shortest stack.
PAIR_FRAME_COUNT = 2

_COLOR_PIXEL_SHAPES = (pixels.RGB_CHANNEL_COUNT,), (pixels.RGBA_CHANNEL_COUNT,)


@dataclass(frozen=True)
class Frame:
    """A frame's pixels, and the corrections that `alignment.warping` has yet to apply to them.

    A method applies them only where it uses the frame, which is usually a small part of it.

    Attributes:
        position: The frame's position among the used frames, in order of focus.
        image: Its pixels, as (height, width) or (height, width, channels).
        valid_mask: The pixels that a corrected frame really covers; None means all.
        transform: The 2x3 matrix that takes (x, y, 1) in the reference frame to (x, y) in this one.
        gains: An exposure factor for each color channel.
        flow: The offsets of that x and that y, as (2, rows, columns) over the reference frame.
        usable_mask: Where on such a grid this frame may be used; None means everywhere.
        cell_size: The side of one cell of the grid, in pixels.
        is_blank: The frame shows only noise, so its values say nothing about the other frames'.
        excess_noise: As in `Plan`.
    """

    position: int
    image: NDArray
    valid_mask: NDArray | None = None
    transform: NDArray | None = None
    gains: NDArray | None = None
    flow: NDArray | None = None
    usable_mask: NDArray | None = None
    cell_size: float = 1
    is_blank: bool = False
    excess_noise: float = 0

    @cached_property
    def value_range(self) -> tuple[Any, Any]:
        """The minimum and the maximum of its color channels."""
        colors = pixels.get_color_channels(self.image)
        return colors.min(), colors.max()

    @property
    def is_aligned(self) -> bool:
        """Whether there is nothing left to apply."""
        return self.transform is None and self.gains is None


def get_frame_names(stack: Frames) -> list[str]:
    """Validate `stack` as a whole, and return the names by which messages refer to its frames.

    Args:
        stack: The frames. None is read.

    Returns:
        The stack's own `names` if it has them, and otherwise "frame 0", "frame 1" and so on.

    Raises:
        InputError: `stack` is a path or a single color image, or has fewer than two frames.
    """
    if isinstance(stack, str | os.PathLike):
        raise InputError(f"stack is the path {stack}; expected frames: call read_stack first")
    if isinstance(stack, np.ndarray) and stack.shape[2:] in _COLOR_PIXEL_SHAPES:
        raise InputError(f"an array of shape {stack.shape} is one color image, not a stack")
    if len(stack) < PAIR_FRAME_COUNT:
        raise InputError(f"a stack needs at least {PAIR_FRAME_COUNT} frames, but got {len(stack)}")
    return getattr(stack, "names", None) or [f"frame {index}" for index in range(len(stack))]


def convert_for_opencv(image: NDArray) -> NDArray:
    """Convert a frame to a form that OpenCV resamples.

    Args:
        image: A validated frame.

    Returns:
        The same values in one of `pixels.OPENCV_DEPTHS`, without an axis for a single channel. It
        is a copy only if the dtype changes.
    """
    if image.ndim == pixels.COLOR_NDIM and image.shape[2] == 1:
        image = image[..., 0]
    if image.dtype not in pixels.OPENCV_DEPTHS:
        image = image.astype(np.result_type(image, np.float32))  # which holds every value
    return image


def compute_gradient_energy(image: NDArray) -> float:
    """Measure how much detail a frame has, quickly and roughly.

    Args:
        image: A frame of any dtype and channel count.

    Returns:
        The sum of the squared horizontal differences on up to 32 evenly spaced rows.
    """
    rows = image[:: len(image) // 32 + 1].astype(np.float32)
    differences = np.diff(rows, axis=1)
    return float(np.square(differences).sum())
