"""Image operations that several baselines share."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.guided_filter import build_guided_filter
from mfif_stack import pixels


def compute_rounded_luma(source: NDArray) -> NDArray:
    """Convert a source to grayscale as MATLAB does for an 8-bit image.

    Args:
        source: RGB from 0 to 255, as (H, W, 3).

    Returns:
        BT.601 luma, rounded half up, as float64 (H, W).
    """
    return np.floor(source @ pixels.LUMA_WEIGHTS + 0.5)


def blend_sources(weight_a: NDArray, source_a: NDArray, source_b: NDArray) -> NDArray:
    """Compute D * A + (1 - D) * B, which is Eq. 11 of the DTMNet paper.

    Args:
        weight_a: D, as (H, W).
        source_a: A, as (H, W, 3).
        source_b: B, as (H, W, 3).

    Returns:
        The blended image, as (H, W, 3).
    """
    return source_b + weight_a[..., None] * (source_a - source_b)


def remove_small_regions(mask: NDArray, min_area: float) -> NDArray:
    """Remove the small 8-connected regions of True, and then those of False.

    Args:
        mask: A boolean (H, W) array.
        min_area: The pixel count of the smallest region that is kept.

    Returns:
        A new mask.
    """
    for _ in range(2):  # each pass also inverts the mask
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
        is_large = statistics[:, cv2.CC_STAT_AREA] >= min_area
        mask = ~(mask & np.take(is_large, np.asarray(labels, int)))
    return mask


def sum_windows(image: NDArray, side: int, anchor: int) -> NDArray:
    """Sum a square window at each pixel, with zeros outside the image.

    Args:
        image: (H, W).
        side: The side of the window, in pixels.
        anchor: The window starts this many pixels above and to the left of its pixel.

    Returns:
        The sums, with the shape and dtype of `image`.
    """
    return cv2.boxFilter(
        image,
        -1,
        (side, side),
        anchor=(anchor, anchor),
        normalize=False,
        borderType=cv2.BORDER_CONSTANT,
    )


def smooth_mask(mask: NDArray, guide: NDArray, radius: int, epsilon: float) -> NDArray:
    """Apply the guided filter as the MATLAB releases do, with windows truncated at the border.

    Args:
        mask: A boolean (H, W) array.
        guide: A grayscale image from 0 to 1, as (H, W).
        radius: The window's side is 2 * `radius` + 1 pixels.
        epsilon: As in `build_guided_filter`.

    Returns:
        Weights of about 0 to 1 that follow the edges of `guide`, as float64 (H, W).
    """
    side = 2 * radius + 1
    pixel_counts = sum_windows(np.ones(guide.shape), side, radius)

    def compute_window_mean(image: NDArray) -> NDArray:
        sums = sum_windows(image, side, radius)
        sums /= pixel_counts
        return sums.reshape(image.shape)

    guide = guide.astype(np.float64, copy=False)
    filter_image = build_guided_filter(guide[..., None], compute_window_mean, epsilon)
    return filter_image(mask.astype(np.float64))
