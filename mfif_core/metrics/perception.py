"""Scores that model human contrast sensitivity: Q_CB and Q_CV. The constants are the toolbox's."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.filters import filter_separable
from mfif_core.metrics.gray_levels import stretch_levels
from mfif_core.metrics.strips import compute_map_means

#: The radius of Q_CB's two Gaussian kernels, and their standard deviations, in pixels.
_CONTRAST_RADIUS_PIXELS = 15
_CENTER_SIGMA_PIXELS = 2
_SURROUND_SIGMA_PIXELS = 4
#: The constant in the denominator of Q_CB's contrast masking, c^3 / (c^2 + constant).
_MASKING_CONSTANT = 0.0001
#: The side of Q_CV's blocks, in pixels.
_BLOCK_SIDE_PIXELS = 16


def compute_q_cb(*images: NDArray) -> NDArray:
    """Compute the preservation of perceived contrast (Chen and Blum 2009).

    Q_CB is the mean over pixels of (P_A^2 Q_A + P_B^2 Q_B) / (P_A^2 + P_B^2), where P is the masked
    local contrast, and Q is the smaller of a source's P and the fused image's over the larger.

    Args:
        *images: The gray levels of source A, of source B, and of each fused image.

    Returns:
        The score of each fused image, from 0 to 1.
    """
    # The contrast sensitivity function is a difference of Gaussians.
    radius_squared = (_compute_frequency_radii(images[0].shape) / 15) ** 2
    sensitivity = np.exp(-radius_squared / 15.3870**2)
    sensitivity -= 0.7622 * np.exp(-radius_squared / 1.3456**2)
    contrasts = [_compute_local_contrast(image, sensitivity) for image in images]
    return compute_map_means(_iter_contrast_maps, 1, *contrasts)


def _compute_local_contrast(image: NDArray, sensitivity: NDArray) -> NDArray:
    """Return |center / surround - 1| of the perceived image."""
    perceived = _compute_perceived_image(stretch_levels(image), sensitivity)
    ratio = filter_separable(perceived, _build_gaussian_kernel(_CENTER_SIGMA_PIXELS))
    ratio /= filter_separable(perceived, _build_gaussian_kernel(_SURROUND_SIGMA_PIXELS))
    ratio -= 1
    return np.abs(ratio)


def _build_gaussian_kernel(sigma: float) -> NDArray:
    """Sample the 1-D normal density. As in the toolbox, the samples are not renormalized."""
    offsets = np.arange(-_CONTRAST_RADIUS_PIXELS, _CONTRAST_RADIUS_PIXELS + 1)
    exponent = -(offsets**2) / (2 * sigma**2)
    return np.exp(exponent) / (np.sqrt(2 * np.pi) * sigma)


def _iter_contrast_maps(*contrasts: NDArray) -> Iterator[NDArray]:
    """Yield the Q_CB map of each fused strip, from the local contrasts of A, B and those strips."""
    a, b, *fused_contrasts = map(_apply_contrast_masking, contrasts)
    weight_a = a**2 / (a**2 + b**2)
    for fused in fused_contrasts:
        preserved_a = np.minimum(a, fused) / np.maximum(a, fused)
        preserved_b = np.minimum(b, fused) / np.maximum(b, fused)
        yield weight_a * preserved_a + (1 - weight_a) * preserved_b


def _apply_contrast_masking(contrast: NDArray) -> NDArray:
    """Return the masked contrast P."""
    squared = contrast * contrast
    return squared * contrast / (squared + _MASKING_CONSTANT)


def compute_q_cv(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute the perceived squared error (Chen and Varshney 2007).

    Q_CV = sum(l_A d_A + l_B d_B) / sum(l_A + l_B) over blocks, where d is the mean squared
    difference between the perceived source and fused image, and l is the source's edge saliency.

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image.

    Yields:
        The score of each fused image, from 0; smaller is better.
    """
    # The toolbox has 0.144 where Mannos and Sakrison's sensitivity function has 0.114.
    radius = 0.144 * _compute_frequency_radii(a.shape) / 4
    sensitivity = 2.6 * (0.0192 + radius) * np.exp(-(radius**1.1))
    perceived_sources = []
    saliencies = []
    for source in map(stretch_levels, (a, b)):
        perceived_sources.append(_compute_perceived_image(source, sensitivity))
        saliencies.append(_compute_block_saliency(source))
    del source
    total_saliency = sum(saliency.sum() for saliency in saliencies)
    for fused in fused_images:
        perceived_fused = _compute_perceived_image(stretch_levels(fused), sensitivity)
        weighted_error = 0.0
        for perceived_source, saliency in zip(perceived_sources, saliencies, strict=True):
            block_errors = _sum_blocks((perceived_source - perceived_fused) ** 2)
            weighted_error += np.sum(saliency * block_errors)
        yield weighted_error / total_saliency / _BLOCK_SIDE_PIXELS**2


def _compute_block_saliency(image: NDArray) -> NDArray:
    """Return each block's sum of the fifth powers of the Sobel magnitude."""
    dx = cv2.Sobel(image, -1, 1, 0, borderType=cv2.BORDER_CONSTANT)
    dy = cv2.Sobel(image, -1, 0, 1, borderType=cv2.BORDER_CONSTANT)
    return _sum_blocks((dx * dx + dy * dy) ** 2.5)


def _sum_blocks(values: NDArray) -> NDArray:
    """Return the sum of each block, including the partial ones at the right and bottom."""
    for axis, side in enumerate(values.shape):
        values = np.add.reduceat(values, range(0, side, _BLOCK_SIDE_PIXELS), axis)
    return values


def _compute_frequency_radii(shape: tuple[int, ...]) -> NDArray:
    """Return the radial frequency of each bin of `rfft2`, in cycles per image."""
    height, width = shape
    y_frequencies = np.fft.fftfreq(height, 1 / height)
    x_frequencies = np.fft.rfftfreq(width, 1 / width)
    return np.sqrt(y_frequencies[:, None] ** 2 + x_frequencies**2)


def _compute_perceived_image(image: NDArray, sensitivity: NDArray) -> NDArray:
    """Filter an image by a contrast sensitivity function, given on the bins of `rfft2`."""
    spectrum = np.fft.rfft2(image) * sensitivity
    return np.fft.irfft2(spectrum, image.shape)
