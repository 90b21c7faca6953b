"""Per-pixel statistics of a stack, from which its occlusion edges are repainted."""

from copy import copy

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment.geometry import Window

#: Each mean weights the frames by the softmax of their focus scores at one of these temperatures.
TEMPERATURES = (2.5, np.inf)
#: Subtracted from a frame's log weight where the frame is not valid.
INVALID_PENALTY = 1e4


class RunningStatistics:
    """Weighted means, the minimum and the maximum of the frames, in constant memory.

    Images have working size. Focus scores and `valid` maps (1 or 0) have half that size.

    Attributes:
        origin: The colors of the reference frame, as floats.
        means: For each temperature, the weighted mean minus `origin`, which is exactly 0 where
            the frames agree.
        minimum, maximum: The extremes of each color, in the frames' type.
    """

    def __init__(self, reference: NDArray, focus: NDArray, valid: NDArray) -> None:
        """Start with the reference frame.

        Args:
            reference: Its image.
            focus: Its focus score.
            valid: Where it may be used.
        """
        colors = pixels.get_color_channels(reference)
        self.origin = colors.astype(np.result_type(reference, np.float32))
        self.means = np.zeros((len(TEMPERATURES), *colors.shape), np.float32)
        self.minimum = colors.copy()
        self.maximum = colors.copy()
        self._log_totals = _compute_log_weights(focus, valid)
        self._max_log_weight = self._log_totals[0]

    def add_frame(
        self, image: NDArray, focus: NDArray, valid: NDArray, valid_mask: NDArray | None = None
    ) -> None:
        """Include another frame.

        Args:
            image: Its aligned image.
            focus: Its aligned focus score.
            valid: Where it may be used.
            valid_mask: `valid` as a boolean mask at working size; None means everywhere.
        """
        colors = pixels.get_color_channels(image)
        mask = None if valid_mask is None else valid_mask.view(np.uint8)
        for extreme, select in ((self.minimum, np.minimum), (self.maximum, np.maximum)):
            if mask is None:
                select(extreme, colors, out=extreme)
            else:
                cv2.copyTo(select(extreme, colors), mask, extreme)

        log_weights = _compute_log_weights(focus, valid)
        log_ratios = (self._log_totals - log_weights).clip(-30, 30)
        fractions = 1 / (1 + np.exp(log_ratios))
        larger_fractions = np.maximum(fractions, 1 - fractions)
        larger_logs = np.maximum(self._log_totals, log_weights)
        self._log_totals = larger_logs - np.log(larger_fractions)
        focus_log_weight = log_weights[0]
        self._max_log_weight = np.maximum(self._max_log_weight, focus_log_weight)

        difference = (colors - self.origin).astype(np.float32, copy=False)
        height, width = difference.shape[:2]
        for mean, fraction in zip(self.means, fractions, strict=True):
            fraction = pixels.upsample(fraction, 2, height, width, cv2.INTER_LINEAR)
            cv2.blendLinear(mean, difference, 1 - fraction, fraction, mean)

    def compute_dominance(self) -> NDArray:
        """Compute the best frame's weight in the first mean.

        Returns:
            A half-size map from 0 to 1, which is near 1 where no other frame competes.
        """
        log_fraction = self._max_log_weight - self._log_totals[0]
        return np.exp(log_fraction)

    def get_window_view(self, window: Window, cells: Window) -> RunningStatistics:
        """Restrict the statistics to a window, without copying them.

        Args:
            window: The rows and columns of the images.
            cells: The corresponding rows and columns of the half-size maps.

        Returns:
            Statistics whose arrays are views of these.
        """
        view = copy(self)
        view.origin = self.origin[window]
        view.means = self.means[:, *window]
        view.minimum = self.minimum[window]
        view.maximum = self.maximum[window]
        view._log_totals = self._log_totals[:, *cells]
        view._max_log_weight = self._max_log_weight[cells]
        return view


def _compute_log_weights(focus: NDArray, valid: NDArray) -> NDArray:
    """Return a frame's unnormalized log weight at each temperature, as (means, rows, columns)."""
    temperatures = np.array(TEMPERATURES, np.float32).reshape(-1, 1, 1)
    penalty = (1 - valid) * INVALID_PENALTY
    return focus / temperatures - penalty
