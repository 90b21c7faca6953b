"""Affine transforms. Each takes (x, y, 1) in the reference frame to (x, y) in another frame."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.errors import InputError

#: A rectangle of an image, as an index: rows, then columns.
type Window = tuple[slice, slice]


def build_translation(x: float, y: float) -> NDArray:
    """Build a translation.

    Args:
        x: The shift to the right, in pixels.
        y: The shift downward, in pixels.

    Returns:
        Its 3x3 matrix.
    """
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def build_corners(left: int, top: int, right: int, bottom: int) -> NDArray:
    """Build the homogeneous coordinates of a rectangle's corners.

    Args:
        left: The smaller x.
        top: The smaller y.
        right: The larger x.
        bottom: The larger y.

    Returns:
        (3, 4) columns (x, y, 1): top left, top right, bottom left, bottom right.
    """
    return np.array([[left, right] * 2, [top, top, bottom, bottom], [1] * 4], float)


def compute_displacement(transform: NDArray, height: int, width: int) -> float:
    """Measure how far a transform moves a frame.

    Args:
        transform: A 2x3 or 3x3 matrix.
        height: The frame's height in pixels.
        width: Its width in pixels.

    Returns:
        The largest distance by which a corner moves, in pixels.
    """
    corners = build_corners(0, 0, width - 1, height - 1)
    x, y = transform[:2] @ corners - corners[:2]
    return float(np.hypot(x, y).max())


def rescale_transform(transform: NDArray, scale: int) -> NDArray:
    """Express a transform in the pixels of a downsampled image.

    Args:
        transform: A 2x3 or 3x3 matrix in the frame's pixels.
        scale: The downsampling factor.

    Returns:
        A new 2x3 matrix.
    """
    scaled = transform[:2].copy()
    center = (scale - 1) / 2  # of the copy's first pixel, in the frame
    scaled[:, 2] = (scaled @ (center, center, 1) - center) / scale
    return scaled


def warp_affine(
    image: NDArray,
    transform: NDArray,
    interpolation: int = cv2.INTER_LINEAR,
    size: tuple[int, ...] = (),
) -> NDArray:
    """Move the pixel at `transform` (x, y, 1) to (x, y). Beyond the image, its edge is replicated.

    Args:
        image: An image in one of `pixels.OPENCV_DEPTHS`.
        transform: A 2x3 or 3x3 matrix from the result's pixels to the image's.
        interpolation: One of OpenCV's `INTER_*` flags.
        size: The result's (width, height); by default the image's.

    Returns:
        The resampled image, in the same dtype.
    """
    flags = cv2.WARP_INVERSE_MAP | interpolation
    size = size or image.shape[1::-1]
    return cv2.warpAffine(image, transform[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def compute_valid_mask(transform: NDArray, height: int, width: int) -> NDArray:
    """Find the pixels that a transform maps into a frame. On each row they are one run.

    Args:
        transform: A 2x3 or 3x3 matrix.
        height: The height of the frame and of the mask, in pixels.
        width: Their width in pixels.

    Returns:
        A boolean (height, width) mask.
    """
    rows = np.arange(height)
    start = np.zeros(height)
    stop = np.full(height, width - 1.0)
    for (x_weight, y_weight, offset), side in zip(transform[:2], (width, height), strict=True):
        edges = np.array([[-0.5], [side - 0.5]])
        crossings = (edges - y_weight * rows - offset) / (x_weight or 1e-12)
        start = np.maximum(start, crossings.min(0))
        stop = np.minimum(stop, crossings.max(0))
    first_columns = np.ceil(start.clip(0, width)).astype(np.int16).reshape(-1, 1)
    last_columns = np.floor(stop.clip(-1, width)).astype(np.int16).reshape(-1, 1)
    columns = np.arange(width, dtype=np.int16)
    return (columns >= first_columns) & (columns <= last_columns)


def compute_common_area(transforms: NDArray, height: int, width: int) -> Window:
    """Find about the largest axis-aligned rectangle that every aligned frame covers.

    Args:
        transforms: (frame_count, 2, 3) matrices from the reference to each frame.
        height: The frames' height in pixels.
        width: Their width in pixels.

    Returns:
        The rectangle's rows and columns in the reference frame.

    Raises:
        InputError: The frames have no pixel in common.
    """
    corners = build_corners(0, 0, width - 1, height - 1)
    aligned_corners = [cv2.invertAffineTransform(transform) @ corners for transform in transforms]
    x, y = np.stack(aligned_corners, 1)  # each (frame_count, 4)
    tolerance = 1e-6
    left = max(math.ceil(x[:, ::2].max() - tolerance), 0)
    top = max(math.ceil(y[:, :2].max() - tolerance), 0)
    right = int(x[:, 1::2].min() + tolerance) + 1
    bottom = int(y[:, 2:].min() + tolerance) + 1
    if left >= right or top >= bottom:
        raise InputError(
            f"the frames drifted so far that no area of {width}x{height} is common to them all"
        )
    return np.s_[top:bottom, left:right]
