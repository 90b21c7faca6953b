"""RDF: depth from focus with a ring difference filter (Surh et al. 2017).

The steps and constants follow its public code (github.com/jaeheungs/rdf_depth_from_focus). That
code also halves the frames. Here large frames are already downsampled, and small ones are not.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.depth.baselines.classical import build_classical_loader
from mfif_core.guided_filter import build_guided_filter

#: The radii of the ring, in pixels.
INNER_RADIUS_PIXELS = 2
OUTER_RADIUS_PIXELS = 4
#: The radius in pixels and the epsilon of the guided filter that aggregates the focus measure.
AGGREGATION_RADIUS_PIXELS = 10
AGGREGATION_EPSILON = 1e-3
#: The guided filter of the weighted median has a radius of the longer side over this divisor.
MEDIAN_RADIUS_DIVISOR = 40
MEDIAN_EPSILON = 1e-4
#: The cumulative weight at the median.
MEDIAN_QUANTILE = 0.5


def _build_ring_kernel() -> NDArray:
    """Return -1 on the pixels that only the outer disc touches, and a centre that sums it to 0."""
    offsets = np.arange(-OUTER_RADIUS_PIXELS, OUTER_RADIUS_PIXELS + 1)
    edge_distances = np.maximum(np.abs(offsets) - 0.5, 0)
    distances = np.hypot(edge_distances, edge_distances[:, None])
    is_in_ring = (distances > INNER_RADIUS_PIXELS) & (distances < OUTER_RADIUS_PIXELS)
    kernel = -is_in_ring.astype(np.float32)
    kernel[OUTER_RADIUS_PIXELS, OUTER_RADIUS_PIXELS] = -kernel.sum()
    return kernel


def _build_label_filter(
    frames: NDArray, labels: NDArray, radius: int, epsilon: float
) -> Callable[[NDArray], NDArray]:
    """Return the filter whose guide is the all-in-focus image that `labels` selects."""
    guide = np.take_along_axis(frames, labels[None, ..., None], 0)[0]
    window_size = (2 * radius + 1, 2 * radius + 1)

    def compute_window_mean(image: NDArray) -> NDArray:
        return cv2.blur(image, window_size).reshape(image.shape)

    return build_guided_filter(guide, compute_window_mean, epsilon)


def _estimate_frame_indices(frames: NDArray) -> NDArray:
    """Return the index of each pixel's sharpest frame, as whole numbers in float32."""
    kernel = _build_ring_kernel()
    focus_maps = [np.linalg.norm(cv2.filter2D(frame, -1, kernel), axis=2) for frame in frames]
    labels = np.argmax(focus_maps, 0)
    filter_image = _build_label_filter(
        frames, labels, AGGREGATION_RADIUS_PIXELS, AGGREGATION_EPSILON
    )
    labels = np.argmax([filter_image(focus_map) for focus_map in focus_maps], 0)

    # The weighted median is the number of leading labels whose cumulative weight is under a half.
    median_radius = math.ceil(max(labels.shape) / MEDIAN_RADIUS_DIVISOR)
    filter_image = _build_label_filter(frames, labels, median_radius, MEDIAN_EPSILON)
    is_below_median = [
        filter_image((labels <= label).astype(np.float32)) < MEDIAN_QUANTILE
        for label in range(len(frames) - 1)
    ]
    return np.logical_and.accumulate(is_below_median).sum(0).astype(np.float32)


load_estimator = build_classical_loader(_estimate_frame_indices)
