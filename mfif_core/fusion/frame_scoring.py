"""Run DTMStack's score network on each frame, and bring its maps into the reference's geometry."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion import focus_terms
from mfif_core.fusion.buffer import FusionBuffer
from mfif_core.fusion.statistics_collector import Sample, StatisticsCollector
from mfif_core.networks.runtime import InferenceFunction
from mfif_stack import pixels
from mfif_stack.alignment.warping import (
    apply_alignment,
    compute_coverage,
    downsample_frame,
    warp_map,
)
from mfif_stack.frames import Frame
from mfif_stack.hidden_colors import extend_visible_colors
from mfif_stack.plan import Plan
from mfif_stack.scratch import Allocator, lend_arrays
from mfif_stack.threads import compute_worker_count, parallel_imap

#: An estimate of the peak memory of scoring a frame, for each pixel of its working size.
SCORING_BYTES_PER_PIXEL = 70
#: The score network halves its input four times, so the sides must be multiples of this.
BLOCK_PIXELS = 16
#: Its first convolutions are unpadded, and need this many more pixels on every side.
MARGIN_PIXELS = 2
#: This many rows of a frame are converted to floats at a time, so that they stay in the cache.
CONVERSION_STRIP_ROWS = 96
#: A constant offset under the values is reduced to this many times their range.
MAX_OFFSET_RATIO = 4


class ScoredFrame(NamedTuple):
    """A frame, and its maps in the reference's geometry.

    Attributes:
        frame: The frame at full size, whose corrections may still be pending.
        focus: Its focus score, as (1, 1, rows, columns).
        context: The features that the merge step compares, at half the size of `focus`.
        valid: 1 where the frame may be used and 0 elsewhere, with the shape of `focus`.
        sample: What the repainting needs, or None if the frame takes no part in it.
    """

    frame: Frame
    focus: NDArray
    context: NDArray
    valid: NDArray
    sample: Sample | None


def build_network_input(
    image: NDArray, black_level: float = 0, allocate: Allocator = np.empty
) -> list[NDArray]:
    """Convert a frame to the two arguments of the score step.

    Args:
        image: The frame at working size.
        black_level: The value that becomes 0, unless it is positive and the frame has a lower one.
        allocate: Provides the memory of the result and of the padded frame.

    Returns:
        Its luma as (1, 1, height, width) and its RGB as (1, 3, height / 2, width / 2), in float32.
        Those sides include the padding to whole blocks, and the margin.
    """
    colors = pixels.get_color_channels(image)
    if black_level > 0:  # never clip a frame that is darker than the reference
        black_level = min(black_level, float(colors.min()))
    if black_level or image.dtype.kind == "f":
        colors = np.maximum(colors - np.float32(black_level), 0)
    colors = np.atleast_3d(_pad_to_blocks(colors, MARGIN_PIXELS, allocate))
    height, width = colors.shape[:2]
    gray = allocate((height, width), np.float32)
    rgb = allocate((pixels.RGB_CHANNEL_COUNT, height // 2, width // 2), np.float32)
    for top in range(0, height, CONVERSION_STRIP_ROWS):
        bottom = top + CONVERSION_STRIP_ROWS
        planes = cv2.split(colors[top:bottom])
        gray_strip = gray[top:bottom]
        gray_strip.fill(0)
        for channel, luma_weight in enumerate(pixels.LUMA_WEIGHTS):
            plane = planes[channel % len(planes)].astype(np.float32)
            cv2.scaleAdd(plane, luma_weight, gray_strip, gray_strip)
            rgb[channel, top // 2 : bottom // 2] = pixels.downsample(plane, 2)
    return [gray[None, None], rgb[None]]


def _pad_to_blocks(plane: NDArray, margin: int = 0, allocate: Allocator = np.empty) -> NDArray:
    """Pad a plane by reflection to whole blocks, and by `margin` more pixels on every side."""
    bottom, right = (-side % BLOCK_PIXELS + margin for side in plane.shape[:2])
    shape = (margin + len(plane) + bottom, margin + plane.shape[1] + right, *plane.shape[2:])
    padded = allocate(shape, plane.dtype)
    return cv2.copyMakeBorder(plane, margin, bottom, margin, right, cv2.BORDER_REFLECT, padded)


def _estimate_black_level(reference: NDArray, plan: Plan) -> float:
    """Return the value that the network takes for black.

    That is 0 for a photograph. Detail is scored as contrast, so a large offset under the values, as
    in a bright-field microscope, would make it faint and is reduced.
    """
    if plan.emission_levels:
        # The network divides a frame by its mean, which would turn a dark frame's noise into
        # detail. An offset as high as the brightest frame's signal prevents that.
        black_level, brightest_mean = plan.emission_levels
        return black_level - (brightest_mean - black_level)
    rows = reference if reference.dtype.kind == "f" else reference[::8]
    sample = pixels.get_color_channels(rows)
    minimum = float(sample.min())
    max_offset = MAX_OFFSET_RATIO * (float(sample.max()) - minimum)
    return min(minimum, max(minimum - max_offset, 0))


def iter_scored_frames(
    frames: Iterable[Frame],
    buffer: FusionBuffer,
    score: InferenceFunction,
    factor: int,
    collector: StatisticsCollector | None = None,
) -> Iterator[ScoredFrame]:
    """Score the reference and then the other frames, in background threads.

    Args:
        frames: Every frame but the reference.
        buffer: Holds the reference frame and the stack's plan.
        score: The score network.
        factor: The downsampling factor from the frames to the working size.
        collector: Prepares each frame for the repainting, if that is to follow.

    Returns:
        An iterator over the scored frames, in order.
    """
    score_frame = partial(
        _score_frame,
        buffer=buffer,
        score=score,
        factor=factor,
        black_level=_estimate_black_level(buffer.image, buffer.plan),
        collector=collector,
    )
    # At full size the collector may keep this image, which the blending would overwrite.
    image = buffer.image.copy() if collector and factor == 1 else buffer.image
    reference = Frame(buffer.reference_position, image, excess_noise=buffer.reference_noise)
    frames = chain([reference], frames)
    return parallel_imap(score_frame, frames, count_workers(buffer, factor))


def count_workers(buffer: FusionBuffer, factor: int) -> int:
    """Find how many frames are scored at the same time.

    Args:
        buffer: Has the frames' size and the stack's plan.
        factor: The downsampling factor from the frames to the working size.

    Returns:
        As many as the cores and the memory budget allow.
    """
    network_bytes = SCORING_BYTES_PER_PIXEL * buffer.index.size // factor**2
    return compute_worker_count(buffer.image.nbytes + network_bytes, len(buffer.plan.used))


def _score_frame(
    frame: Frame,
    *,
    buffer: FusionBuffer,
    score: InferenceFunction,
    factor: int,
    black_level: float,
    collector: StatisticsCollector | None,
) -> ScoredFrame:
    """Score a frame unaligned, since resampling would look like blur, and then align its maps."""
    working_frame = downsample_frame(frame, factor)
    image = extend_visible_colors(working_frame.image)
    working_frame = replace(working_frame, image=image)
    with lend_arrays() as allocate:
        focus, context = score(*build_network_input(image, black_level, allocate))
    if frame.excess_noise:
        focus = focus_terms.discount_noise(focus, frame.excess_noise)
    if buffer.plan.emission_levels:
        gray = _pad_to_blocks(pixels.to_grayscale(image))
        gray = pixels.downsample(gray, 2)
        focus = focus + focus_terms.score_emission(gray, buffer.plan)
    if working_frame.transform is not None:
        focus = _align_maps(focus, working_frame, 2)
        context = _align_maps(context, working_frame, 4)

    valid_mask = compute_coverage(working_frame, *image.shape[:2])
    if not (buffer.exact or pixels.is_opaque(image)):
        is_visible = apply_alignment(working_frame).image[..., -1] > 0
        valid_mask = is_visible if valid_mask is None else is_visible & valid_mask
    valid = np.ones_like(focus)
    if valid_mask is not None:  # a cell is valid if all of its 2x2 pixels are
        cell_mask = _pad_to_blocks(valid_mask.view(np.uint8))
        cell_mask = cv2.erode(cell_mask, np.ones((2, 2)), anchor=(0, 0))
        valid[0, 0] = cell_mask[::2, ::2]

    sample = None
    if collector and not frame.is_blank:
        prepared_frame = collector.prepare_frame(working_frame)
        sample = Sample(prepared_frame, focus[0, 0], valid[0, 0], valid_mask)
        if factor == 1:  # if that has aligned the frame, the blending need not do it again
            frame = prepared_frame
    return ScoredFrame(frame, focus, context, valid, sample)


def _align_maps(maps: NDArray, frame: Frame, scale: int) -> NDArray:
    """Apply `warp_map` to each channel of (1, channels, rows, columns) maps."""
    return np.array([[warp_map(plane, frame, scale) for plane in maps[0]]])
