"""Turn BandNet's outputs into the standard deviation of its depth error.

Three terms are combined: the network's own estimate of its error, the part of its probabilities'
spread that the frame spacing does not explain, and the step across a depth edge. Their combination
is too large where it spans many frame intervals, as it can in a densely sampled stack, so a power
law in mean frame intervals calibrates it.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.depth.volume import FocalVolume

#: A depth edge can be off by a pixel, so this fraction of the step across it is added. It was
#: chosen on the ray-traced validation scenes.
EDGE_ERROR_FRACTION = 0.5
#: The power law. It is the maximum-likelihood fit of a Gaussian to the errors on the ten ray-traced
#: validation scenes and on 48 random stacks of 2 to 100 frames, with equal weight for the two sets.
CALIBRATION_GAIN = 0.58
CALIBRATION_EXPONENT = 0.8


def calibrate_error(
    volume: FocalVolume, mean: NDArray, spread: NDArray, learned_error: NDArray, known_mask: NDArray
) -> NDArray:
    """Compute the standard deviation of BandNet's depth error.

    Args:
        volume: The network's input, which gives the frame intervals.
        mean: The estimated focus values, as (height, width).
        spread: Their standard deviation under the frames' probabilities.
        learned_error: The network's estimate of the error of `mean`.
        known_mask: Where the frames confirm the depth. Elsewhere the power law would be
            overconfident, and is not applied.

    Returns:
        The calibrated error, with the unit and shape of `mean`.
    """
    excess_spread = volume.estimate_error(mean, spread, fraction=1)
    variance = (learned_error**2 + excess_spread**2) / 2
    edge_steps = cv2.morphologyEx(mean, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edge_error = EDGE_ERROR_FRACTION * edge_steps
    error = np.sqrt(variance + edge_error**2)
    interval_count = len(volume.frames) - 1  # the focus values span 0 to 1
    error_in_intervals = error * interval_count
    calibrated_intervals = CALIBRATION_GAIN * error_in_intervals**CALIBRATION_EXPONENT
    return np.where(known_mask, calibrated_intervals / interval_count, error)
