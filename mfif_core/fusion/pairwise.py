"""Extend a method for two sources to a stack: fuse each further frame with the result so far.

Source A is always the side that comes earlier in the stack.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion.buffer import FusionBuffer
from mfif_stack import pixels
from mfif_stack.alignment.warping import apply_alignment
from mfif_stack.frames import Frame

#: A function of sources A and B, each (height, width, 3) float32 from 0 to 255.
type PairwiseFunction = Callable[[NDArray, NDArray], NDArray]


def _build_sources(frame: Frame, buffer: FusionBuffer) -> tuple[NDArray, NDArray, float]:
    """Return A and B as float32 RGB from 0 to 255, and the factor by which they were scaled."""
    fused = pixels.get_color_channels(buffer.image)
    new = pixels.get_color_channels(frame.image)
    if frame.valid_mask is not None:
        new = np.where(frame.valid_mask[..., None], new, fused)
    scale = 1.0
    if fused.dtype != np.uint8:
        maximum = float(max(fused.max(), new.max()))
        scale = 255 / (maximum or 1)

    def convert_source(source: NDArray) -> NDArray:
        repeat_count = pixels.RGB_CHANNEL_COUNT // source.shape[2]
        return np.repeat(source.astype(np.float32), repeat_count, 2) * np.float32(scale)

    a, b = (fused, new) if frame.position > buffer.reference_position else (new, fused)
    return convert_source(a), convert_source(b), scale


def fuse_by_selection(
    decide: PairwiseFunction, frames: Iterable[Frame], buffer: FusionBuffer
) -> None:
    """Fuse a stack with a method that selects one of two sources at each pixel.

    Args:
        decide: Returns a boolean (height, width) map that is True for A.
        frames: Every frame but the reference.
        buffer: Starts as the reference frame, and receives the result.
    """
    for frame in map(apply_alignment, frames):
        is_from_a = decide(*_build_sources(frame, buffer)[:2])
        frame_is_b = frame.position > buffer.reference_position
        buffer.copy_masked(frame, ~is_from_a if frame_is_b else is_from_a)


def fuse_by_blending(mix: PairwiseFunction, frames: Iterable[Frame], buffer: FusionBuffer) -> None:
    """Fuse a stack with a method that blends two sources.

    Args:
        mix: Returns the fused (height, width, 3) RGB, on the scale of its sources.
        frames: Every frame but the reference.
        buffer: Starts as the reference frame, and receives the result.
    """
    for frame in map(apply_alignment, frames):
        a, b, scale = _build_sources(frame, buffer)
        buffer.replace_colors(frame, mix(a, b) / scale)
