"""Spatial filters with the toolbox's border rule: zeros outside the image."""

import cv2
from numpy.typing import NDArray


def filter_separable(image: NDArray, x_kernel: NDArray, y_kernel: NDArray | None = None) -> NDArray:
    """Correlate an image with a separable kernel, after zero padding.

    Args:
        image: A float array (height, width).
        x_kernel: The horizontal 1-D kernel.
        y_kernel: The vertical 1-D kernel; by default `x_kernel`.

    Returns:
        An array with the shape and dtype of `image`.
    """
    if y_kernel is None:
        y_kernel = x_kernel
    return cv2.sepFilter2D(image, -1, x_kernel, y_kernel, borderType=cv2.BORDER_CONSTANT)
