"""Collect what the repainting needs from each frame, before it is known where it will be needed."""

from typing import NamedTuple

import cv2
from numpy.typing import NDArray

from mfif_core.fusion.running_statistics import RunningStatistics
from mfif_stack.alignment.geometry import Window
from mfif_stack.alignment.warping import FrameWarper, apply_alignment
from mfif_stack.frames import Frame

#: A stack is kept at working size if it has at most this many frames and bytes.
MAX_KEPT_FRAMES = 10
MAX_KEPT_BYTES = 48_000_000


class Sample(NamedTuple):
    """One frame's contribution to the statistics.

    Attributes:
        frame: The frame at working size, from `StatisticsCollector.prepare_frame`.
        focus, valid, valid_mask: As for `RunningStatistics.add_frame`.
    """

    frame: Frame
    focus: NDArray
    valid: NDArray
    valid_mask: NDArray | None


class StatisticsCollector:
    """Gives the `RunningStatistics` of any window of a stack.

    The gate usually opens on a small part of the image. So a short stack is kept, and aligned and
    averaged only there. A long one is averaged whole as it streams, in constant memory.
    """

    def __init__(self, frame_count: int, frame_bytes: int, *, is_downsampled: bool) -> None:
        """Choose between keeping the frames and averaging them at once.

        Args:
            frame_count: The number of frames.
            frame_bytes: The size of one at working size.
            is_downsampled: Whether that is smaller than the result. If so, warps are only linear.
        """
        capacity = min(MAX_KEPT_FRAMES, MAX_KEPT_BYTES // max(frame_bytes, 1))
        self._keeps_frames = frame_count <= capacity
        self._interpolation = cv2.INTER_LINEAR if is_downsampled else None  # as for the result
        self._samples: list[Sample] = []
        self._statistics: RunningStatistics | None = None

    def prepare_frame(self, frame: Frame) -> Frame:
        """Do the part of `add_sample` that may run in any thread and in any order.

        Args:
            frame: A frame at working size, with pending corrections.

        Returns:
            The frame for its `Sample`, which is aligned unless the stack is kept.
        """
        return frame if self._keeps_frames else apply_alignment(frame, 1, self._interpolation)

    def add_sample(self, sample: Sample) -> None:
        """Include a frame.

        Args:
            sample: Its sample. That of the reference frame must come first.
        """
        if self._keeps_frames:
            self._samples.append(sample)
        elif self._statistics is None:
            self._statistics = RunningStatistics(sample.frame.image, sample.focus, sample.valid)
        else:
            self._statistics.add_frame(sample.frame.image, *sample[1:])

    def compute_statistics(self, window: Window, cells: Window) -> RunningStatistics:
        """Compute the statistics of a window, once all frames are added.

        Args:
            window: Its rows and columns at working size, with explicit starts and stops.
            cells: The corresponding rows and columns of the half-size maps.

        Returns:
            The statistics of that window alone.
        """
        if self._statistics:
            return self._statistics.get_window_view(window, cells)
        reference, *others = self._samples
        statistics = RunningStatistics(
            reference.frame.image[window], reference.focus[cells], reference.valid[cells]
        )
        for frame, focus, valid, valid_mask in others:
            image = FrameWarper(frame, 1, self._interpolation).read_window(window)
            mask = None if valid_mask is None else valid_mask[window]
            statistics.add_frame(image, focus[cells], valid[cells], mask)
        return statistics
