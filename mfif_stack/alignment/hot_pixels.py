"""Remove a sensor's hot pixels from moved frames, where alignment would spread them into trails.

They are too small for a thumbnail. A hot pixel is an isolated peak at the same coordinates in the
reference and in a frame whose content has moved there. The reference itself is left as it is.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment.warping import STRIP_ROWS

#: A peak exceeds all pixels at a distance of 2 by this fraction of the image's range of values.
#: Demosaicing spreads a hot pixel over its nearest neighbors, so those are not compared.
MIN_PEAK_FRACTION = 0.12

_RING_RADIUS = 2
_PATCH_SIDE = 2 * _RING_RADIUS + 1
_OFFSET_Y, _OFFSET_X = np.indices((_PATCH_SIDE, _PATCH_SIDE)).reshape(2, -1) - _RING_RADIUS
_IS_RING = np.maximum(abs(_OFFSET_X), abs(_OFFSET_Y)) == _RING_RADIUS
_CENTER_INDEX = _PATCH_SIDE**2 // 2


class HotPixelFilter:
    """Finds the peaks of the reference frame once, and then checks only those in each frame."""

    def __init__(self, reference: NDArray) -> None:
        """Find the isolated peaks.

        Args:
            reference: The reference frame, at full resolution.
        """
        colors = pixels.get_color_channels(reference)
        sample = colors[:: len(colors) // 64 + 1]
        self._min_height = MIN_PEAK_FRACTION * (float(sample.max()) - float(sample.min()))
        self._points = self._find_candidates(colors)
        self._points = self._points[self._is_peak(colors, self._points)]

    def remove_hot_pixels(self, image: NDArray, transform: NDArray) -> NDArray:
        """Replace each of a frame's hot pixels by the mean of the ring around it.

        Args:
            image: Another frame of the stack, not yet aligned. It is not modified.
            transform: The 2x3 matrix from the reference to it. A peak that this moves by under a
                pixel may be part of the scene, and is kept.

        Returns:
            A corrected copy, or `image` itself if it has no hot pixel.
        """
        shifts = self._points @ (transform[:, :2] - np.eye(2)).T + transform[:, 2]
        points = self._points[abs(shifts).max(1) >= 1]
        points = points[self._is_peak(pixels.get_color_channels(image), points)]
        if not len(points):
            return image
        image = image.copy()
        colors = pixels.get_color_channels(image)
        rows, columns = _get_patch_coordinates(points)
        patches = colors[rows, columns]
        surroundings = patches[:, _IS_RING]
        replacements = pixels.saturate_cast(surroundings.mean(1, keepdims=True), image.dtype)
        is_raised = patches > surroundings.max(1, keepdims=True)
        np.copyto(patches, replacements, where=is_raised)
        colors[rows, columns] = patches
        return image

    def _find_candidates(self, colors: NDArray) -> NDArray:
        """Return the (x, y) of pixels that exceed four of the ring's, which is quick to test."""
        height, width, channel_count = colors.shape
        if min(height, width) < _PATCH_SIDE or not self._min_height:
            return np.empty((0, 2), int)
        values = colors.reshape(height, -1)
        step = 2 * channel_count
        min_height = colors.dtype.type(self._min_height)
        points = []
        for top in range(0, height - 4, STRIP_ROWS):
            strip = values[top : top + STRIP_ROWS + 4]
            horizontal = cv2.max(strip[2:-2, : -2 * step], strip[2:-2, 2 * step :])
            vertical = cv2.max(strip[:-4, step:-step], strip[4:, step:-step])
            heights = cv2.subtract(strip[2:-2, step:-step], cv2.max(horizontal, vertical))
            y, x = np.divmod(np.flatnonzero(heights > min_height), heights.shape[1])
            points.append(np.column_stack([x // channel_count + 2, y + top + 2]))
        return np.concatenate(points)

    def _is_peak(self, colors: NDArray, points: NDArray) -> NDArray:
        """Return, for each (x, y) in `points`, whether it is an isolated peak in any channel."""
        rows, columns = _get_patch_coordinates(points)
        _, width, channel_count = colors.shape
        pixel_indices = (rows * width + columns).T
        # As (25, points, channels): NumPy reduces the first axis several times as fast.
        patches = colors.reshape(-1, channel_count).take(pixel_indices, 0).astype(np.float32)
        centers = patches[_CENTER_INDEX]
        is_isolated = centers > patches[_IS_RING].max(0) + self._min_height
        return (is_isolated & (centers >= patches.max(0))).any(1)


def _get_patch_coordinates(points: NDArray) -> tuple[NDArray, NDArray]:
    """Return the rows and the columns of the 5x5 patch around each point, as (points, 25)."""
    x, y = points.T
    return np.add.outer(y, _OFFSET_Y), np.add.outer(x, _OFFSET_X)
