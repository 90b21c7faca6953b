"""Q_P: how well a fused image preserves phase congruency, a measure of edges and corners."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.filters import filter_separable
from mfif_core.metrics.log_gabor import EPSILON, LogGaborBank

#: The window of the local correlation, as in the toolbox.
_WINDOW_KERNEL = cv2.getGaussianKernel(11, 1.5)
#: The phase congruency above which a source's pixel counts as a feature, as in the toolbox.
_MIN_CONGRUENCY = 0.1


class _FeatureStatistics(NamedTuple):
    """One feature map (height, width) and its statistics in the window around each pixel.

    Attributes:
        values: The feature map.
        mean: Its local mean.
        variance: Its local variance.
    """

    values: NDArray
    mean: NDArray
    variance: NDArray


def compute_q_p(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute the correlation of phase congruency features (Zhao et al. 2007).

    A third source takes its features from whichever of A and B has the larger phase congruency.
    For each of the three features, the largest local correlation of the fused image with a source
    is averaged over the third source's feature pixels. Q_P is the product of the three averages.

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image.

    Yields:
        The score of each fused image, about 1 at best.
    """
    bank = LogGaborBank(a.shape)
    features_a = bank.compute_features(a)
    features_b = bank.compute_features(b)
    is_a_stronger = features_a[0] > features_b[0]
    stronger_features = [
        np.where(is_a_stronger, feature_a, feature_b)
        for feature_a, feature_b in zip(features_a, features_b, strict=True)
    ]
    source_features = [features_a, features_b, stronger_features]
    masks = [features[0] > _MIN_CONGRUENCY for features in source_features]
    source_statistics = []  # by feature, and then by source
    for feature_maps in zip(*source_features, strict=True):
        masked_maps = map(np.multiply, feature_maps, masks, strict=True)
        source_statistics.append([_compute_statistics(values) for values in masked_maps])
    for fused in fused_images:
        correlations = [
            _compute_mean_correlation(statistics, masks, feature)
            for statistics, feature in zip(
                source_statistics, bank.compute_features(fused), strict=True
            )
        ]
        yield float(np.prod(correlations))


def _compute_statistics(values: NDArray) -> _FeatureStatistics:
    """Return a feature map with its local mean and variance."""
    mean = filter_separable(values, _WINDOW_KERNEL)
    variance = filter_separable(values * values, _WINDOW_KERNEL) - mean**2
    return _FeatureStatistics(values, mean, variance)


def _compute_mean_correlation(
    sources: list[_FeatureStatistics], masks: list[NDArray], fused_feature: NDArray
) -> float:
    """Sum the largest correlation with a source, and divide by the last mask's pixel count."""
    fused = _compute_statistics(fused_feature)
    correlation_maps = [
        _compute_correlation_map(source, fused, mask)
        for source, mask in zip(sources, masks, strict=True)
    ]
    return float(np.maximum.reduce(correlation_maps).sum() / masks[-1].sum())


def _compute_correlation_map(
    source: _FeatureStatistics, fused: _FeatureStatistics, mask: NDArray
) -> NDArray:
    """Return the local correlation coefficient inside `mask`, and 0 outside it."""
    covariance = filter_separable(source.values * fused.values, _WINDOW_KERNEL)
    covariance -= source.mean * fused.mean
    deviation_product = np.sqrt(np.abs(source.variance * fused.variance))
    return mask * (covariance + EPSILON) / (deviation_product + EPSILON)
