"""A focal stack at working size, which is the input of every depth method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

#: The fraction of the smallest possible variance that `FocalVolume.estimate_error` subtracts by
#: default. With it, the remainder is about the squared error on the validation scenes.
MIN_VARIANCE_FRACTION = 0.9


@dataclass(frozen=True)
class FocalVolume:
    """Frames in order of focus, and the focus value of each.

    Attributes:
        frames: float32 RGB as (frames, height, width, 3), stretched to span 0 to 1.
        focus: Ascending values on a `FocusAxis`, as (frames, 1, 1). If frames were merged into
            groups, each pixel has its own, as (frames, height, width).
        spacing_features: The result of `distances.compute_spacing_features`.
        intensity_range: The original intensities, as fractions of white, of 0 and 1 in `frames`.
    """

    frames: NDArray
    focus: NDArray
    spacing_features: NDArray
    intensity_range: tuple[float, float] = (0, 1)

    def interpolate_focus(self, frame_indices: NDArray) -> NDArray:
        """Convert frame indices to focus values, by linear interpolation.

        Args:
            frame_indices: Each pixel's fractional index, as (height, width). It is clipped to the
                range of the stack.

        Returns:
            float32 (height, width).
        """
        last_index = len(self.frames) - 1
        frame_indices = np.clip(frame_indices, 0, last_index)[None]
        lower_indices = np.minimum(frame_indices.astype(int), last_index - 1)
        focus = np.broadcast_to(self.focus, self.frames.shape[:3])
        lower_focus = np.take_along_axis(focus, lower_indices, 0)
        upper_focus = np.take_along_axis(focus, lower_indices + 1, 0)
        interpolated = lower_focus + (frame_indices - lower_indices) * (upper_focus - lower_focus)
        return interpolated[0].astype(np.float32)

    def estimate_error(
        self, mean: NDArray, spread: NDArray, fraction: float = MIN_VARIANCE_FRACTION
    ) -> NDArray:
        """Convert the DFV paper's uncertainty to an expected error.

        A depth between two frames needs probability on both, so its spread is large even when it
        is correct. That minimum variance is computed, and `fraction` of it is subtracted.

        Args:
            mean: Each pixel's mean focus value under the frames' probabilities.
            spread: The standard deviation of the focus values under those probabilities.
            fraction: From 0 to 1.

        Returns:
            A standard deviation on the focus axis, with the shape of `mean`.
        """
        values = self.focus.mean((1, 2), np.float64)
        min_variance = np.interp(mean, values, values**2) - np.square(mean, dtype=float)
        min_variance = np.maximum(min_variance, 0)
        return np.sqrt(np.maximum(spread**2 - fraction * min_variance, 0))

    def convert_to_indices(self, mean: NDArray, error: NDArray) -> tuple[NDArray, NDArray]:
        """Convert an estimate from the focus axis to units of frames.

        Args:
            mean: Each pixel's focus value.
            error: Its expected error.

        Returns:
            The fractional frame indices, and their errors in frames.
        """
        values = self.focus.mean((1, 2), np.float64)
        indices = np.interp(mean, values, np.arange(len(values)))
        return indices, error / np.interp(mean, values, np.gradient(values))

    def restore_contrast(self) -> FocalVolume:
        """Undo the contrast stretch.

        Returns:
            A copy whose frames have their original intensities, with white at 1.
        """
        low, high = self.intensity_range
        frames = self.frames * np.float32(high - low) + np.float32(low)
        return replace(self, frames=frames, intensity_range=(0, 1))

    def build_network_inputs(self, side_multiple: int) -> list[NDArray]:
        """Convert the volume to a batch of one stack.

        Args:
            side_multiple: Height and width are padded, at the bottom and right, to multiples of it.

        Returns:
            The frames as (1, 3, N, H, W), the spacing features as (1, N, 6), and the focus values
            as (1, N, 1, 1) or (1, N, H, W).
        """
        frames = self.frames.transpose(3, 0, 1, 2)
        padding = [(0, -side % side_multiple) for side in frames.shape[2:]]
        focus = self.focus
        has_focus_per_pixel = focus.size > len(focus)
        if has_focus_per_pixel:
            focus = np.pad(focus, [(0, 0), *padding], "edge")
        frames = np.pad(frames, [(0, 0), (0, 0), *padding], "symmetric")
        frames = np.ascontiguousarray(frames)
        return [frames[None], self.spacing_features[None], focus[None]]


#: A loaded method. It returns 2-D maps on the focus axis: each pixel's depth and then, if the
#: method has them, its spread and its expected error. They may be padded at the bottom and right.
Estimator = Callable[[FocalVolume], Sequence[NDArray]]
