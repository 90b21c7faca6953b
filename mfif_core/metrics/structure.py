"""Scores built on structural similarity (SSIM): Q_Y, Q_C, and Piella's Q_S, Q_W and Q_E."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.filters import filter_separable
from mfif_core.metrics.ssim import STANDARD_WINDOW, LocalStatistics, Window
from mfif_core.metrics.strips import compute_map_means

#: The toolbox's window for Q_Y and Q_C.
_YANG_WINDOW = Window(cv2.getGaussianKernel(7, 1.5), 2e-16, 2e-16)
#: The window for Q_E in the survey of Liu et al. 2020. The toolbox's own Q_E stops with an error.
_SURVEY_WINDOW = Window(np.full(8, 1 / 8), 6.5025e-8, 6.5025e-8)
#: The SSIM of A and B from which Q_Y treats a window as redundant, as in the toolbox.
_MIN_REDUNDANT_SSIM = 0.75
_PREWITT_DERIVATIVE = np.array([-1.0, 0, 1])
_PREWITT_SMOOTHING = np.ones(3)


def compute_q_y(*images: NDArray) -> NDArray:
    """Compute the similarity to the better source (Yang et al. 2008).

    Where A and B are similar, the map is w SSIM(A, F) + (1 - w) SSIM(B, F), with
    w = v_A / (v_A + v_B). Elsewhere it is the larger of the two. Q_Y is its mean.

    Args:
        *images: The gray levels of source A, of source B, and of each fused image F.

    Returns:
        The score of each fused image, at most 1.
    """
    return compute_map_means(_iter_yang_maps, _YANG_WINDOW.size, *images)


def _iter_yang_maps(*strips: NDArray) -> Iterator[NDArray]:
    """Yield the Q_Y map of each fused strip."""
    a, b, *fused_statistics = (LocalStatistics(_YANG_WINDOW, strip) for strip in strips)
    is_redundant = a.compute_ssim_map(b) >= _MIN_REDUNDANT_SSIM
    weight_a = a.compute_variance_fraction(b)
    for fused in fused_statistics:
        ssim_a = a.compute_ssim_map(fused)
        ssim_b = b.compute_ssim_map(fused)
        weighted_ssim = ssim_b + weight_a * (ssim_a - ssim_b)
        yield np.where(is_redundant, weighted_ssim, np.maximum(ssim_a, ssim_b))


def compute_q_c(*images: NDArray) -> NDArray:
    """Compute the similarity weighted by covariance (Cvejic et al. 2005).

    Q_C is the mean of w SSIM(A, F) + (1 - w) SSIM(B, F), with w = c_AF / (c_AF + c_BF). As in the
    toolbox, the map is 0 where w < 0 and 1 where w > 1; the paper clips w instead.

    Args:
        *images: The gray levels of source A, of source B, and of each fused image F.

    Returns:
        The score of each fused image, at most 1.
    """
    return compute_map_means(_iter_cvejic_maps, _YANG_WINDOW.size, *images)


def _iter_cvejic_maps(*strips: NDArray) -> Iterator[NDArray]:
    """Yield the Q_C map of each fused strip."""
    a, b, *fused_statistics = (LocalStatistics(_YANG_WINDOW, strip) for strip in strips)
    for fused in fused_statistics:
        covariance_a = a.compute_covariance(fused)
        covariance_b = b.compute_covariance(fused)
        is_undefined = (covariance_a == 0) & (covariance_b == 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            weight_a = np.where(is_undefined, 0.5, covariance_a / (covariance_a + covariance_b))
        clipped_weight = weight_a.clip(0, 1)
        weighted_ssim = clipped_weight * a.compute_ssim_map(fused, covariance_a)
        weighted_ssim += (1 - clipped_weight) * b.compute_ssim_map(fused, covariance_b)
        yield np.where(weight_a == clipped_weight, weighted_ssim, clipped_weight)


def compute_q_s(*images: NDArray) -> NDArray:
    """Compute the similarity weighted by variance (Piella and Heijmans 2003).

    Q_S is the mean of (v_A SSIM(A, F) + v_B SSIM(B, F)) / (v_A + v_B).

    Args:
        *images: The gray levels of source A, of source B, and of each fused image F.

    Returns:
        The score of each fused image, at most 1.
    """
    return _compute_piella_index(STANDARD_WINDOW, *images, use_saliency=False)


def compute_q_w(*images: NDArray) -> NDArray:
    """Compute the mean of Q_S's map, weighted by max(v_A, v_B) (Piella and Heijmans 2003).

    Args:
        *images: The gray levels of source A, of source B, and of each fused image.

    Returns:
        The score of each fused image, at most 1.
    """
    return _compute_piella_index(STANDARD_WINDOW, *images)


def compute_q_e(*images: NDArray) -> NDArray:
    """Compute Q_W of the images times Q_W of their edges (Piella and Heijmans 2003).

    Args:
        *images: The gray levels of source A, of source B, and of each fused image.

    Returns:
        The score of each fused image, at most 1.
    """
    image_scores = _compute_piella_index(_SURVEY_WINDOW, *images)
    edge_images = map(_compute_prewitt_magnitude, images)
    return image_scores * _compute_piella_index(_SURVEY_WINDOW, *edge_images)


def _compute_piella_index(window: Window, *images: NDArray, use_saliency: bool = True) -> NDArray:
    """Return Q_W of each fused image in `window`, or Q_S without `use_saliency`."""

    def iter_maps(*strips: NDArray) -> Iterator[NDArray]:
        """Yield the saliency map, and then each fused strip's similarity times it."""
        a, b, *fused_statistics = (LocalStatistics(window, strip) for strip in strips)
        if use_saliency:
            is_textured = a.is_textured | b.is_textured
            saliency = np.where(is_textured, np.maximum(a.variance, b.variance), 0.5)
        else:
            saliency = np.ones_like(a.variance)
        weight_a = a.compute_variance_fraction(b)
        yield saliency
        for fused in fused_statistics:
            weighted_ssim = weight_a * a.compute_ssim_map(fused)
            weighted_ssim += (1 - weight_a) * b.compute_ssim_map(fused)
            yield saliency * weighted_ssim

    map_means = compute_map_means(iter_maps, window.size, *images)
    return map_means[1:] / map_means[0]


def _compute_prewitt_magnitude(image: NDArray) -> NDArray:
    """Return the gradient magnitude from unscaled 3x3 Prewitt kernels."""
    dx = filter_separable(image, _PREWITT_DERIVATIVE, _PREWITT_SMOOTHING)
    dy = filter_separable(image, _PREWITT_SMOOTHING, _PREWITT_DERIVATIVE)
    return np.sqrt(dx * dx + dy * dy)
