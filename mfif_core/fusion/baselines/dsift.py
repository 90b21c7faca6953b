"""DSIFT (Liu, Liu and Wang 2015): dense SIFT descriptors measure focus and match pixels.

The constants are those of the author's release (github.com/yuliu316316/DSIFT-MFIF).
"""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion.baselines.classical import build_classical_method
from mfif_core.fusion.baselines.operations import (
    blend_sources,
    compute_rounded_luma,
    remove_small_regions,
)

#: The zero padding around the image, in pixels.
PADDING_PIXELS = 11
#: The (row, column) of a descriptor's 16 cells in the padded image, for the pixel at (0, 0).
CELL_OFFSETS = np.array(list(product((-11, -5, 1, 7), repeat=2))) + PADDING_PIXELS
#: The number of gradient directions per cell.
ORIENTATION_COUNT = 8
#: The weights that pool a cell, for the offsets -4 to 7.
POOLING_TAPS = np.array([1, 3, 5, 7, 9, 11, 11, 9, 7, 5, 3, 1]) / 12
#: The elements of a unit descriptor are clipped to this value before it is normalized again.
MAX_DESCRIPTOR_VALUE = 0.2
#: The side of the windows in which the sources' activity is compared, in pixels.
WINDOW_SIZE = 8
#: Regions of the initial decision map below this area, in pixels, are removed.
MIN_REGION_PIXELS = 3600
#: The radius, in pixels, of the search for a match and of the window of spatial frequency.
SEARCH_RADIUS_PIXELS = 3
#: The weight of A where neither source is selected.
UNDECIDED_WEIGHT = 0.5

#: The pixels whose whole search window is inside the image.
_INTERIOR = (slice(SEARCH_RADIUS_PIXELS, -SEARCH_RADIUS_PIXELS),) * 2
_SEARCH_SIZE = 2 * SEARCH_RADIUS_PIXELS + 1
_ZERO_BORDER = cv2.BORDER_CONSTANT


def _compute_orientation_maps(luma: NDArray) -> NDArray:
    """Return the pooled gradient magnitude in each direction, as (H + 22, W + 22, 8)."""
    luma = np.pad(luma / (luma.max() or 1), PADDING_PIXELS)
    gaussian = cv2.getGaussianKernel(5, 1)
    dy, dx = (
        cv2.filter2D(luma, -1, 2 * kernel / np.abs(kernel).sum(), borderType=_ZERO_BORDER)
        for kernel in np.gradient(gaussian * gaussian.T)
    )
    magnitude = np.hypot(dx, dy)
    angle = np.arctan2(dy, dx)
    maps = []
    for index in range(ORIENTATION_COUNT):
        cosine = np.cos(angle - index * np.pi / 4)
        response = magnitude * cosine.clip(0) ** 9
        pooled = cv2.sepFilter2D(
            response, -1, POOLING_TAPS, POOLING_TAPS, anchor=(4, 4), borderType=_ZERO_BORDER
        )
        maps.append(pooled)
    del cosine, response
    return np.dstack(maps)


def _compute_window_activity(orientation_maps: NDArray, height: int, width: int) -> NDArray:
    """Return the sum of the descriptors in each window, at the window's top left pixel."""
    cell_sums = orientation_maps.sum(2)
    activity = np.sum([cell_sums[y : y + height, x : x + width] for y, x in CELL_OFFSETS], 0)
    taps = np.ones(WINDOW_SIZE)
    return cv2.sepFilter2D(activity, -1, taps, taps, anchor=(0, 0), borderType=_ZERO_BORDER)


def _find_focused_pixels(is_more_active: NDArray) -> NDArray:
    """Return the large regions in which every window `is_more_active`, which is modified."""
    margin = WINDOW_SIZE - 1
    is_more_active[-margin:] = True  # windows that extend beyond the image are ignored
    is_more_active[:, -margin:] = True
    window = np.ones((WINDOW_SIZE, WINDOW_SIZE), np.uint8)
    is_focused = cv2.erode(is_more_active.astype(np.uint8), window, anchor=(margin, margin)) > 0
    return remove_small_regions(is_focused, MIN_REGION_PIXELS)


def _extract_descriptors(orientation_maps: NDArray, mask: NDArray) -> NDArray:
    """Return the normalized descriptors of the pixels in `mask`, as (pixels, 128) in row order."""
    y, x = np.nonzero(mask)
    descriptors = orientation_maps.astype(np.float32)[
        y[:, None] + CELL_OFFSETS[:, 0], x[:, None] + CELL_OFFSETS[:, 1]
    ]
    descriptors = descriptors.reshape(-1, len(CELL_OFFSETS) * ORIENTATION_COUNT)
    norms = np.linalg.norm(descriptors, axis=1, keepdims=True)
    clipped = np.minimum(descriptors / np.maximum(norms, 1), MAX_DESCRIPTOR_VALUE)
    clipped_norms = np.linalg.norm(clipped, axis=1, keepdims=True) + 1e-30
    return np.where(norms > 1, clipped / clipped_norms, descriptors)


def _compute_spatial_frequency(luma: NDArray) -> NDArray:
    """Return the summed squared differences in each 7x7 window; NaN where it leaves the image."""
    total = np.zeros_like(luma)
    anchor = (SEARCH_RADIUS_PIXELS, SEARCH_RADIUS_PIXELS)
    window_sizes = (_SEARCH_SIZE, _SEARCH_SIZE - 1), (_SEARCH_SIZE - 1, _SEARCH_SIZE)
    for axis, window_size in enumerate(window_sizes):
        squared_differences = np.diff(luma, axis=axis, append=0) ** 2
        total += cv2.boxFilter(squared_differences, -1, window_size, anchor=anchor, normalize=False)
    spatial_frequency = np.full_like(total, np.nan)
    spatial_frequency[_INTERIOR] = total[_INTERIOR]
    return spatial_frequency


def _refine_weights(
    lumas: list[NDArray], orientation_maps: list[NDArray], undecided_mask: NDArray
) -> NDArray:
    """Return A's weight at each undecided pixel, by comparing the sources at matched positions."""
    search_window = np.ones((_SEARCH_SIZE, _SEARCH_SIZE), np.uint8)
    search_mask = cv2.dilate(undecided_mask.astype(np.uint8), search_window) > 0
    descriptor_indices = np.cumsum(search_mask).reshape(search_mask.shape) - 1
    descriptors = [_extract_descriptors(maps, search_mask) for maps in orientation_maps]
    frequencies = [_compute_spatial_frequency(luma) for luma in lumas]
    y, x = np.nonzero(undecided_mask)
    shifts = range(-SEARCH_RADIUS_PIXELS, SEARCH_RADIUS_PIXELS + 1)
    offsets = np.array(list(product(shifts, repeat=2)))[:, ::-1]  # column-major, which decides ties

    def compare_with_match(source_index: int, other_index: int) -> NDArray:
        """Return a source's spatial frequency minus that of its best match in the other."""
        queries = descriptors[source_index][descriptor_indices[y, x]]
        squared_distances = []
        for dy, dx in offsets:
            differences = descriptors[other_index][descriptor_indices[y + dy, x + dx]] - queries
            squared_distances.append(np.einsum("ij,ij->i", differences, differences))
        del differences
        dy, dx = offsets[np.argmin(squared_distances, 0)].T
        return frequencies[source_index][y, x] - frequencies[other_index][y + dy, x + dx]

    margin_a = compare_with_match(0, 1)
    margin_b = compare_with_match(1, 0)
    is_a_sharper = (margin_a > 0) & (margin_b < 0)
    is_b_sharper = (margin_a < 0) & (margin_b > 0)
    return UNDECIDED_WEIGHT + is_a_sharper / 2 - is_b_sharper / 2


def _blend_pair(source_a: NDArray, source_b: NDArray) -> NDArray:
    """Select a source by descriptor activity, and refine the pixels that this leaves undecided."""
    height, width = source_a.shape[:2]
    lumas = [compute_rounded_luma(source_a), compute_rounded_luma(source_b)]
    orientation_maps = [_compute_orientation_maps(luma) for luma in lumas]
    activity_a = _compute_window_activity(orientation_maps[0], height, width)
    activity_b = _compute_window_activity(orientation_maps[1], height, width)
    mask_a = _find_focused_pixels(activity_a > activity_b)
    mask_b = _find_focused_pixels(activity_b > activity_a)
    weight_a = UNDECIDED_WEIGHT + mask_a / 2 - mask_b / 2
    undecided_mask = np.zeros_like(mask_a)
    undecided_mask[_INTERIOR] = weight_a[_INTERIOR] == UNDECIDED_WEIGHT
    weight_a[undecided_mask] = _refine_weights(lumas, orientation_maps, undecided_mask)
    return blend_sources(weight_a, source_a, source_b)


fuse = build_classical_method(_blend_pair)
