"""Untrained fusion methods, which a useful method must beat and a useful score must rank lower."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion import dtmnet
from mfif_core.networks.dtmnet import WINDOW_SIZE
from mfif_stack import pixels

# The controls' names. They are table labels, and part of the stored tables' cache keys.
LAPLACIAN = "Laplacian + CRF"
MEAN = "mean of A and B"
SOURCE_A = "source A"
SHARPENED = "that mean, sharpened"

#: The controls that never decide which source is in focus.
DEGENERATE_METHODS = (SOURCE_A, MEAN, SHARPENED)

#: Added to the Laplacian energy, in squared gray levels, so that a flat region does not give 0 / 0.
_MIN_ENERGY = 1e-3
#: The standard deviation of the unsharp mask's Gaussian, in pixels.
_UNSHARP_SIGMA_PIXELS = 2


def fuse_by_laplacian_and_crf(frames: Sequence[NDArray]) -> NDArray:
    """Replace DTMNet's network with the local energy of the Laplacian, and keep its CRF.

    Args:
        frames: Two uint8 sources of shape (H, W) or (H, W, 3).

    Returns:
        The fused image, with the shape and dtype of the sources.
    """
    a, b = frames
    local_energies = []
    for source in frames:
        laplacian = cv2.Laplacian(pixels.to_grayscale(source), -1)
        energy = cv2.blur(laplacian * laplacian, (WINDOW_SIZE, WINDOW_SIZE))
        local_energies.append(energy.clip(0) + _MIN_ENERGY)
    # Squaring makes the log-odds twice the logarithm of the energy ratio.
    squared_energies = np.stack(local_energies) ** 2  # (2, H, W)
    focus_scores = squared_energies / np.sum(squared_energies, 0)
    decision_map = dtmnet.compute_final_decision_map(focus_scores, a, b)
    return dtmnet.combine_sources(decision_map, a, b)


def fuse_by_mean(frames: Sequence[NDArray]) -> NDArray:
    """Average the sources.

    Args:
        frames: uint8 sources of equal shape.

    Returns:
        The uint8 mean, with halves rounded up.
    """
    mean = np.mean(frames, 0)
    return np.floor(mean + 0.5).astype(np.uint8)


def fuse_by_sharpened_mean(frames: Sequence[NDArray]) -> NDArray:
    """Average the sources, and restore the lost contrast with an unsharp mask.

    Args:
        frames: uint8 sources of equal shape.

    Returns:
        The sharpened mean, saturated to uint8.
    """
    mean = np.mean(frames, 0)
    blurred = cv2.GaussianBlur(mean, (0, 0), _UNSHARP_SIGMA_PIXELS)
    return pixels.saturate_cast(2 * mean - blurred, np.dtype(np.uint8))


#: Each control's function, by name.
METHODS: dict[str, Callable[[Sequence[NDArray]], NDArray]] = {
    LAPLACIAN: fuse_by_laplacian_and_crf,
    MEAN: fuse_by_mean,
    SOURCE_A: lambda frames: frames[0],
    SHARPENED: fuse_by_sharpened_mean,
}
