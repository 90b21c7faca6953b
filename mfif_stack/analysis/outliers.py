"""Find frames that do not belong to a stack.

There is one test: a frame is an outlier if it differs from its neighbors far more than the other
frames do from theirs. A slow drift changes all frames alike, so it never makes an outlier.
"""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment import geometry, registration
from mfif_stack.alignment.pyramid import MIN_SIDE_PIXELS, build_pyramid
from mfif_stack.analysis.frame_statistics import FrameStatistics, compute_lighting_image
from mfif_stack.analysis.order import MIN_FRAME_COUNT, normalize_sharpness
from mfif_stack.source import FrameSource

#: An outlier's deviation exceeds the median deviation by this many median absolute deviations.
OUTLIER_MADS = 6
#: Exposure changes up to this factor are corrected, so they do not count as a deviation.
MAX_CORRECTED_GAIN = 2.0
#: Smaller deviations are harmless: in log intensity, and in normalized sharpness.
MIN_LIGHTING_DEVIATION = 0.06
MIN_SHARPNESS_DEVIATION = 0.25
#: A tile is in focus if it reaches this fraction of its greatest sharpness, and a frame is all in
#: focus if this fraction of its tiles is.
IN_FOCUS_FRACTION = 0.8
#: A candidate is also compared under a blur that hides defocus, in pixels of its lighting image.
DEFOCUS_SIGMA_PIXELS = 7

type Distance = Callable[[int, int], float]


def compute_deviation(index: int, frame_count: int, distance: Distance) -> float:
    """Measure how far a frame departs from its neighbors.

    Args:
        index: The frame's position in order of focus.
        frame_count: The number of frames.
        distance: The dissimilarity of two positions, which receives the lower one first.

    Returns:
        The lower median of the frame's distances to its four nearest neighbors.
    """
    window_start = max(min(index - 2, frame_count - 5), 0)
    window = range(window_start, min(window_start + 5, frame_count))
    pairs = (sorted((index, other)) for other in window if other != index)
    distances = sorted(distance(*pair) for pair in pairs)
    return distances[(len(distances) - 1) // 2]


def find_outliers(frame_count: int, distance: Distance, min_deviation: float) -> list[int]:
    """Apply the median/MAD test to the frames' deviations.

    Args:
        frame_count: The number of frames.
        distance: As for `compute_deviation`.
        min_deviation: No deviation up to this, in the unit of `distance`, makes an outlier.

    Returns:
        The outliers' positions, ascending.
    """
    distance = cache(distance)
    deviations = np.array(
        [compute_deviation(index, frame_count, distance) for index in range(frame_count)]
    )
    median = pixels.compute_median(deviations)
    mad = pixels.compute_median(abs(deviations - median))
    threshold = max(median + OUTLIER_MADS * mad, min_deviation)
    return np.flatnonzero(deviations > threshold).tolist()


def compute_lighting_distance(first: NDArray, second: NDArray) -> float:
    """Measure how differently two frames are lit, after matching their exposure.

    Defocus and small motions keep a value within the range of the other image's values near it, so
    only what lies outside that range counts, and only as far as it does so both ways.

    Args:
        first: One frame's `FrameStatistics.lighting`.
        second: The other's.

    Returns:
        The log intensity ratio that a tenth of the pixels exceeds; at least 0.
    """
    offset = 0.02 * max(first.max(), second.max(), 0) + 1e-30  # keeps the shadows' noise small
    logs = [np.log(image.clip(0) + offset) for image in (first, second)]
    channel_ratios = (logs[0] - logs[1]).reshape(-1, first.shape[2]).T
    log_gains = np.array([pixels.compute_median(ratios) for ratios in channel_ratios])
    logs[1] += log_gains.clip(-np.log(MAX_CORRECTED_GAIN), np.log(MAX_CORRECTED_GAIN))
    window = np.ones((5, 5), np.uint8)
    excesses = []
    for own, other in (logs, logs[::-1]):
        below = np.atleast_3d(cv2.erode(other, window)) - own
        above = own - np.atleast_3d(cv2.dilate(other, window))
        excesses.append(np.maximum(below, above))
    values = np.sort(np.minimum(*excesses).max(2), axis=None)
    return max(float(values[values.size * 9 // 10]), 0)


def _compute_distance_under_blur(first: NDArray, second: NDArray) -> float:
    """Return the lighting distance, as far as it remains when both images are strongly blurred."""
    blurred = [cv2.GaussianBlur(image, (0, 0), DEFOCUS_SIGMA_PIXELS) for image in (first, second)]
    blurred_distance = compute_lighting_distance(*map(np.atleast_3d, blurred))
    return min(compute_lighting_distance(first, second), blurred_distance)


def find_lighting_outliers(
    source: FrameSource, statistics: Sequence[FrameStatistics], order: Sequence[int]
) -> list[int]:
    """Find the frames that no gain can match to the others, as when a flash fails.

    Args:
        source: The scanned frames, with their thumbnails.
        statistics: Those of every frame, by frame index.
        order: The frame indices in their supposed order of focus.

    Returns:
        The outliers' frame indices; none if the frames are too small to be registered.
    """
    ordered_statistics = [statistics[index] for index in order]

    def compute_unaligned_distance(first: int, second: int) -> float:
        return compute_lighting_distance(
            ordered_statistics[first].lighting, ordered_statistics[second].lighting
        )

    def compute_aligned_distance(first: int, second: int) -> float:
        """Rule out a camera shift, and another scene, which alignment reports as an error."""
        fixed = source.thumbnails[order[first]]
        moving = source.thumbnails[order[second]]
        estimate = registration.register_pair(build_pyramid(fixed, 1), build_pyramid(moving, 1))
        if estimate is None:
            pair = ordered_statistics[first], ordered_statistics[second]
            darker, brighter = sorted(frame.mean_intensity for frame in pair)
            is_underexposed = darker * MAX_CORRECTED_GAIN**2 < brighter  # too dark to register
            return compute_unaligned_distance(first, second) * is_underexposed
        aligned = geometry.warp_affine(moving, estimate.transform)
        is_outside = ~geometry.compute_valid_mask(estimate.transform, *fixed.shape[:2])
        aligned[is_outside] = fixed[is_outside]
        return _compute_distance_under_blur(
            compute_lighting_image(fixed), compute_lighting_image(aligned)
        )

    if min(source.shape) < MIN_SIDE_PIXELS:
        return []
    outlier_indices = []
    for position in find_outliers(len(order), compute_unaligned_distance, MIN_LIGHTING_DEVIATION):
        deviation = compute_deviation(position, len(order), compute_aligned_distance)
        if deviation > MIN_LIGHTING_DEVIATION:
            outlier_indices.append(order[position])
    return outlier_indices


def find_all_in_focus_frames(tile_sharpness: NDArray) -> list[int]:
    """Find the frames that are sharp everywhere, such as another program's result.

    The sharpest frame of a flat subject is also sharp everywhere. But no other frame can replace
    it, so it is kept.

    Args:
        tile_sharpness: (frame_count, tile_count) amplitudes of detail, in order of focus.

    Returns:
        Their rows; none in a stack of under `MIN_FRAME_COUNT` frames.
    """
    if len(tile_sharpness) < MIN_FRAME_COUNT:
        return []
    normalized = normalize_sharpness(tile_sharpness)
    has_focus_peak = normalized.max(0) > MIN_SHARPNESS_DEVIATION
    if not has_focus_peak.any():
        return []
    sharpness = tile_sharpness[:, has_focus_peak]
    is_in_focus = sharpness > IN_FOCUS_FRACTION * sharpness.max(0)
    is_all_in_focus = is_in_focus.mean(1) > IN_FOCUS_FRACTION
    is_replaceable = is_in_focus[~is_all_in_focus].any(0)
    if is_replaceable.mean() < IN_FOCUS_FRACTION:
        return []
    focus = normalized[:, has_focus_peak]
    focus /= focus.max(0)

    def compute_distance(first: int, second: int) -> float:
        return float(abs(focus[first] - focus[second]).mean())

    outliers = find_outliers(len(focus), compute_distance, MIN_SHARPNESS_DEVIATION)
    return [row for row in outliers if is_all_in_focus[row]]
