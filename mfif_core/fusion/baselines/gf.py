"""GF (Li, Kang and Hu 2013): blend a base and a detail layer with guided-filtered weights.

The constants are those of Kang's MATLAB release.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion.baselines.classical import build_classical_method
from mfif_core.fusion.baselines.operations import blend_sources, compute_rounded_luma, smooth_mask

#: The size and sigma, in pixels, of the Gaussian that smooths the saliency.
SALIENCY_KERNEL_SIZE = (11, 11)
SALIENCY_SIGMA = 5
#: The size, in pixels, of the box filter that gives the base layer.
BASE_KERNEL_SIZE = (31, 31)
#: The radius in pixels and the epsilon of the guided filter, for the weights of each layer.
BASE_RADIUS_PIXELS = 45
BASE_EPSILON = 0.3
DETAIL_RADIUS_PIXELS = 7
DETAIL_EPSILON = 1e-6

_BORDER = cv2.BORDER_REPLICATE


def _compute_saliency(luma: NDArray) -> NDArray:
    """Return the smoothed magnitude of the Laplacian."""
    magnitude = np.abs(cv2.Laplacian(luma, -1, borderType=_BORDER))
    return cv2.GaussianBlur(magnitude, SALIENCY_KERNEL_SIZE, SALIENCY_SIGMA, borderType=_BORDER)


def _compute_source_weight(mask: NDArray, luma: NDArray, radius: int, epsilon: float) -> NDArray:
    """Return one source's guided-filtered mask, rounded to 8 bits and kept above 0."""
    weight = smooth_mask(mask, luma / 255, radius, epsilon).clip(0, 1)
    return np.rint(255 * weight) / 255 + 1e-12


def _blend_pair(source_a: NDArray, source_b: NDArray) -> NDArray:
    """Blend the base layers with smooth weights, and the detail layers with sharp weights."""
    luma_a = compute_rounded_luma(source_a)
    luma_b = compute_rounded_luma(source_b)
    mask_a = _compute_saliency(luma_a) >= _compute_saliency(luma_b)

    def compute_weight_of_a(radius: int, epsilon: float) -> NDArray:
        weight_a = _compute_source_weight(mask_a, luma_a, radius, epsilon)
        weight_b = _compute_source_weight(~mask_a, luma_b, radius, epsilon)
        return weight_a / (weight_a + weight_b)

    base_a = cv2.blur(source_a, BASE_KERNEL_SIZE, borderType=_BORDER)
    base_b = cv2.blur(source_b, BASE_KERNEL_SIZE, borderType=_BORDER)
    base = blend_sources(compute_weight_of_a(BASE_RADIUS_PIXELS, BASE_EPSILON), base_a, base_b)
    detail_weight = compute_weight_of_a(DETAIL_RADIUS_PIXELS, DETAIL_EPSILON)
    return base + blend_sources(detail_weight, source_a - base_a, source_b - base_b)


fuse = build_classical_method(_blend_pair)
