"""Structural similarity (SSIM), and the local statistics that it is made of.

In a window of one gray level the toolbox divides rounding noise by itself. Here such a window's
variance and covariances are exactly zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.strips import compute_map_means


@dataclass(frozen=True)
class Window:
    """The window and the stabilizing constants of one variant of SSIM.

    Attributes:
        kernel: The weights along one side, which sum to 1.
        mean_constant: C1, added to the terms of the means, in squared gray levels.
        variance_constant: C2, added to the terms of the variances, in squared gray levels.
    """

    kernel: NDArray
    mean_constant: float
    variance_constant: float

    @property
    def size(self) -> int:
        """The side of the window, in pixels."""
        return len(self.kernel)


#: The usual SSIM: an 11x11 Gaussian, C1 = (0.01 * 255)^2 and C2 = (0.03 * 255)^2.
STANDARD_WINDOW = Window(cv2.getGaussianKernel(11, 1.5), 6.5025, 58.5225)


class LocalStatistics:
    """The statistics of an image in every window that lies inside it.

    Each map has the shape (height - window.size + 1, width - window.size + 1).

    Args:
        window: The variant of SSIM.
        image: A float64 array (height, width).

    Attributes:
        mean: The map of weighted means.
        variance: The map of weighted variances.
        is_textured: The boolean map of the windows that hold more than one value.
    """

    def __init__(self, window: Window, image: NDArray) -> None:
        """Compute the three maps."""
        self._window = window
        self._image = image
        self.mean = self._compute_window_mean(image)
        footprint = np.ones((window.size, window.size), np.uint8)
        value_range = cv2.morphologyEx(
            image.astype(np.float32), cv2.MORPH_GRADIENT, footprint, anchor=(0, 0)
        )
        self.is_textured = self._crop_to_valid(value_range) > 0
        self.variance = self.compute_covariance(self)

    def compute_covariance(self, other: LocalStatistics) -> NDArray:
        """Compute the weighted covariance with another image.

        Args:
            other: The statistics of an image of the same shape, in the same window.

        Returns:
            The map of covariances, exactly 0 where either window is uniform.
        """
        covariance = self._compute_window_mean(self._image * other._image) - self.mean * other.mean
        return covariance * (self.is_textured & other.is_textured)

    def compute_ssim_map(
        self, other: LocalStatistics, covariance: NDArray | None = None
    ) -> NDArray:
        """Compute (2 m1 m2 + C1) (2 c + C2) / ((m1^2 + m2^2 + C1) (v1 + v2 + C2)).

        Args:
            other: The statistics of an image of the same shape, in the same window.
            covariance: The result of `compute_covariance(other)`, if the caller has it.

        Returns:
            The map of similarities, from -1 to 1.
        """
        if covariance is None:
            covariance = self.compute_covariance(other)
        numerator = 2 * self.mean * other.mean + self._window.mean_constant
        numerator *= 2 * covariance + self._window.variance_constant
        denominator = self.mean**2 + other.mean**2 + self._window.mean_constant
        denominator *= self.variance + other.variance + self._window.variance_constant
        return numerator / denominator

    def compute_variance_fraction(self, other: LocalStatistics) -> NDArray:
        """Compute v1 / (v1 + v2), the weight of this image against another.

        Args:
            other: The statistics of an image of the same shape, in the same window.

        Returns:
            The map of weights, 0.5 where both windows are uniform.
        """
        fraction = np.full_like(self.variance, 0.5)
        is_defined = self.is_textured | other.is_textured
        total_variance = self.variance + other.variance
        return np.divide(self.variance, total_variance, out=fraction, where=is_defined)

    def _compute_window_mean(self, values: NDArray) -> NDArray:
        """Return the weighted mean of `values` in each window."""
        kernel = self._window.kernel
        means = cv2.sepFilter2D(values, -1, kernel, kernel, anchor=(0, 0))
        return self._crop_to_valid(means)

    def _crop_to_valid(self, values: NDArray) -> NDArray:
        """Drop the results of the windows, anchored at their top left, that cross the border."""
        margin = self._window.size - 1
        return values[:-margin, :-margin]


def compute_ssim(truth: NDArray, *fused_images: NDArray) -> NDArray:
    """Compute the mean SSIM with the ground truth, in `STANDARD_WINDOW`.

    Args:
        truth: The gray levels of the all-in-focus image.
        *fused_images: The gray levels of each fused image.

    Returns:
        The score of each fused image, at most 1.
    """
    return compute_map_means(_iter_ssim_maps, STANDARD_WINDOW.size, truth, *fused_images)


def _iter_ssim_maps(*strips: NDArray) -> Iterator[NDArray]:
    """Return the SSIM map of the first strip with each other one."""
    truth, *fused_statistics = (LocalStatistics(STANDARD_WINDOW, strip) for strip in strips)
    return map(truth.compute_ssim_map, fused_statistics)
