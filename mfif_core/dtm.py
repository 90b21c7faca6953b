"""Discrete Tchebichef moments (DTMs). Equation numbers are those of the DTMNet paper."""

import cv2
import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]

#: Added to the denominator of Eq. 9, as a fraction of the image's largest magnitude, so that a
#: black window gives 0 and not 0 / 0. The paper has no such term.
NORM_FLOOR = 1e-3


def build_tchebichef_matrix(size: int) -> FloatArray:
    """Build the kernel matrix E (Fig. 2) of the orthonormal Tchebichef polynomials.

    Each row is x times the previous row, orthogonalized against all earlier rows. The usual
    three-term recurrence is equivalent, but numerically unstable.

    Args:
        size: The number of sample points, and of polynomials.

    Returns:
        A float64 array (size, size) whose row n is the polynomial of degree n.

    Raises:
        ValueError: `size` is less than 1.
    """
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}")
    x = np.linspace(-1, 1, size)
    rows = np.full((size, size), size**-0.5)
    for degree in range(1, size):
        row = x * rows[degree - 1]
        for _ in range(2):  # the second pass removes the rounding error of the first
            projections = rows[:degree] @ row
            row -= projections @ rows[:degree]
        rows[degree] = row / np.linalg.norm(row)
    return rows


def compute_moments(image: NDArray) -> FloatArray:
    """Compute every moment of an image (Eq. 2).

    Args:
        image: A grayscale image (height, width).

    Returns:
        K[m, n], as float64 (height, width); m is the vertical degree and n the horizontal.
    """
    height, width = image.shape
    return build_tchebichef_matrix(height) @ image @ build_tchebichef_matrix(width).T


def list_kernel_orders(order: int) -> list[tuple[int, int]]:
    """List the polynomial degrees of DTMConv's kernels.

    Args:
        order: The largest total degree, p in the paper.

    Returns:
        Every (i, j) with i + j <= order, in the sequence in which Eq. 10 numbers them.
    """
    degrees = []
    for total in range(order + 1):
        degrees += [(i, total - i) for i in range(total + 1)]
    return degrees


def build_kernels(order: int = 5, size: int = 9) -> FloatArray:
    """Build DTMConv's fixed kernels (Eq. 10).

    Args:
        order: The largest total degree. Order 5 gives 21 kernels.
        size: The side of a kernel, in pixels.

    Returns:
        A float64 array (kernel_count, size, size).

    Raises:
        ValueError: `order` is not from 0 to size - 1.
    """
    if not 0 <= order < size:
        raise ValueError(f"order must be from 0 to {size - 1} for size {size}, not {order}")
    rows = build_tchebichef_matrix(size)
    return np.stack([np.outer(rows[i], rows[j]) for i, j in list_kernel_orders(order)])


def compute_moment_maps(image: NDArray, order: int = 5, size: int = 9) -> FloatArray:
    """Compute the moments of every window, by correlation with each kernel (Eq. 1).

    Args:
        image: A grayscale image (height, width). Its borders are reflected.
        order: The largest total degree.
        size: The side of a window, in pixels.

    Returns:
        A float64 array (kernel_count, height, width).
    """
    image = image.astype(np.float64)
    return np.stack([cv2.filter2D(image, -1, kernel) for kernel in build_kernels(order, size)])


def compute_focus_measure(block: NDArray, order: int = 5) -> float:
    """Compute the ratio of high-order to low-order energy (Eq. 3 to 8).

    Args:
        block: A grayscale block (height, width), on any intensity scale.
        order: The largest total degree that counts as low.

    Returns:
        The ratio, which is larger for a sharper block, and 0 for a black one.
    """
    block = block.astype(np.float64)
    if not block.any():
        return 0.0
    unit_block = block / np.linalg.norm(block)  # Eq. 4
    m, n = np.indices(block.shape)
    low_moments = compute_moments(unit_block)[m + n <= order]  # Eq. 6
    low_energy = np.sum(low_moments**2)
    ratio = (1 - low_energy) / low_energy  # Eq. 8
    return max(float(ratio), 0.0)


def normalize_image(image: NDArray, size: int = 9) -> FloatArray:
    """Divide each pixel by the L2 norm of the window around it (Eq. 9).

    Args:
        image: A grayscale image (height, width), on any intensity scale.
        size: The side of the window, in pixels.

    Returns:
        A float32 array (height, width), from -1 to 1.
    """
    image = image.astype(np.float32)
    image /= np.abs(image).max() or 1
    energy = cv2.sqrBoxFilter(image, cv2.CV_32F, (size, size), normalize=False)
    norm = np.sqrt(np.maximum(energy, 0))
    norm += np.float32(NORM_FLOOR)
    return image / norm
