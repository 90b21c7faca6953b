"""The guided image filter (He, Sun and Tang, ECCV 2010), which GF, CNN and RDF use."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def _dot_channels(first: NDArray, second: NDArray) -> NDArray:
    """Return the dot product along the last axis."""
    if first.shape[-1] == 1:  # faster than einsum
        return first[..., 0] * second[..., 0]
    return np.einsum("...i,...i", first, second)


def build_guided_filter(
    guide: NDArray, compute_window_mean: Callable[[NDArray], NDArray], epsilon: float
) -> Callable[[NDArray], NDArray]:
    """Precompute the statistics of a guide, so that it can filter several images.

    In each window the image is fitted by slope . guide + offset, with ridge regression. The output
    is that model, with its coefficients averaged over the windows that contain the pixel.

    Args:
        guide: (height, width, channels), as floats from 0 to 1. Its dtype is that of the result.
        compute_window_mean: A box filter that preserves the shape of an array with or without a
            channel axis. It defines the window's size and the treatment of the border.
        epsilon: The ridge penalty. Edges of `guide` with a much smaller variance are smoothed.

    Returns:
        A function that filters a (height, width) image with the dtype of `guide`.
    """
    channel_count = guide.shape[2]
    guide_mean = compute_window_mean(guide)
    covariance = np.stack(
        [compute_window_mean(guide * guide[..., index, None]) for index in range(channel_count)], -1
    )
    covariance -= guide_mean[..., None] * guide_mean[..., None, :]
    covariance += epsilon * np.eye(channel_count, dtype=guide.dtype)
    inverse_covariance = 1 / covariance if channel_count == 1 else np.linalg.inv(covariance)

    def filter_image(image: NDArray) -> NDArray:
        image_mean = compute_window_mean(image)
        cross_covariance = compute_window_mean(guide * image[..., None])
        cross_covariance -= guide_mean * image_mean[..., None]
        slope = _dot_channels(inverse_covariance, cross_covariance[..., None, :])
        del cross_covariance
        offset = image_mean - _dot_channels(slope, guide_mean)
        return _dot_channels(compute_window_mean(slope), guide) + compute_window_mean(offset)

    return filter_image
