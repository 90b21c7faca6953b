"""Compare the transforms that alignment estimated with those that a scene was rendered with."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.alignment.geometry import compute_displacement


def relative(motion: NDArray, base: NDArray) -> NDArray:
    """Compose one affine transform with the inverse of another.

    Args:
        motion: A 2x3 or 3x3 transform from common coordinates to a target frame.
        base: A 2x3 or 3x3 transform from the same coordinates to a source frame.

    Returns:
        The 2x3 transform from the source frame to the target frame.
    """
    inverse = np.eye(3)
    inverse[:2] = cv2.invertAffineTransform(base[:2].astype(float))
    return motion[:2] @ inverse


def motion_error(
    found: NDArray, true: Sequence[NDArray] | NDArray, reference: int, shape: tuple[int, ...]
) -> float:
    """Compute the largest registration error in a stack.

    Args:
        found: (frame_count, 2, 3): the estimated transforms from the reference frame to each frame.
        true: (frame_count, 2, 3): the true transforms from any common coordinates to each frame.
        reference: The index of the reference frame.
        shape: The shape of a frame, starting with its height and width.

    Returns:
        The largest displacement, in pixels, at any corner of any frame.

    Raises:
        ValueError: If `found` and `true` differ in length.
    """
    displacements = []
    for estimated, true_transform in zip(found, true, strict=True):
        expected = relative(true_transform, true[reference])
        residual = relative(estimated, expected)
        displacements.append(compute_displacement(residual, *shape[:2]))
    return max(displacements)
