"""Combine a microscope's channels into one stack, for what they must share: motion and depth."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.frames import get_frame_names


class CombinedChannels(Sequence[NDArray]):
    """The sum of the channels, each in units of its own noise, so that an empty one adds little.

    Attributes:
        channels: One stack for each channel.
        names: The frame names of the first channel.
        z: The first channel's stage positions, as in `Stack`; None if it has none.
        has_acquisition, has_z_order: As in `Stack`. Only a microscope's stack has channels.
    """

    has_acquisition = True
    has_z_order = True

    def __init__(self, channels: Sequence[Sequence[NDArray]]) -> None:
        """Measure each channel's noise in its middle frame.

        Args:
            channels: One stack for each channel, all with the same frame count and size.

        Raises:
            InputError: The frame counts differ, or a channel is not a valid stack.
        """
        self.channels = channels
        self.names = get_frame_names(channels[0])
        frame_counts = [len(channel) for channel in channels]
        if len(set(frame_counts)) > 1:
            raise InputError(f"the channels have different numbers of frames: {frame_counts}")
        self.z = getattr(channels[0], "z", None)
        self._noise_levels = []
        for index, channel in enumerate(channels):
            middle_frame = pixels.validate_frame(channel[len(channel) // 2], f"channel {index}")
            laplacian = cv2.Laplacian(pixels.to_grayscale(middle_frame), -1)
            self._noise_levels.append(np.abs(laplacian).mean() or 1)

    def __len__(self) -> int:
        """Return the frame count."""
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        """Return the combined frame `index`, as (height, width) float32."""
        pairs = zip(self.channels, self._noise_levels, strict=True)
        return sum(
            pixels.to_grayscale(np.asarray(channel[index])) / noise_level
            for channel, noise_level in pairs
        )
