"""Adapt a depth function without a network to the interface of a method."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mfif_core.depth.volume import Estimator, FocalVolume
from mfif_core.method_registry import reject_network_options


def build_classical_loader(
    estimate_frame_indices: Callable[[NDArray], NDArray],
) -> Callable[[Path | None, str, int], Estimator]:
    """Build the `load_estimator` function of a method that has no weights.

    Args:
        estimate_frame_indices: Takes float32 frames from 0 to 1 as (frames, height, width, 3), and
            returns each pixel's fractional frame index as (height, width).

    Returns:
        A loader that raises `InputError` if it is given weights or a device other than the CPU.
    """

    def estimate_depth(volume: FocalVolume) -> list[NDArray]:
        frame_indices = estimate_frame_indices(np.ascontiguousarray(volume.frames))
        return [volume.interpolate_focus(frame_indices)]

    def load_estimator(weights: Path | None, device: str, frame_count: int) -> Estimator:
        reject_network_options(weights, device)
        return estimate_depth

    return load_estimator
