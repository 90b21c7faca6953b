"""Average local score maps over an image, one horizontal strip at a time."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

#: The pixel count of a strip: few enough for its float64 intermediates to stay in the CPU cache.
_STRIP_PIXELS = 30_000
#: The smallest height of a strip, in windows. It bounds the cost of the rows that strips share.
_MIN_STRIP_WINDOWS = 4


def compute_map_means(
    compute_maps: Callable[..., Iterable[NDArray]], window_size: int, *images: NDArray
) -> NDArray:
    """Compute the mean of each of several maps, over all windows that lie inside the images.

    Args:
        compute_maps: Takes the same strip (rows, width) of each image, and returns maps of shape
            (rows - window_size + 1, width - window_size + 1).
        window_size: The side of the window, in pixels; 1 for a pixelwise map.
        *images: Arrays of one shape (height, width).

    Returns:
        A float64 array (map_count,).
    """
    map_height, map_width = (side - window_size + 1 for side in images[0].shape)
    row_count = max(_STRIP_PIXELS // map_width, _MIN_STRIP_WINDOWS * window_size)
    strip_sums = []
    for top in range(0, map_height, row_count):
        bottom = top + row_count + window_size - 1
        strips = [image[top:bottom] for image in images]
        strip_sums.append([local_map.sum() for local_map in compute_maps(*strips)])
    return np.sum(strip_sums, 0) / (map_height * map_width)
