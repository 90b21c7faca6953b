"""VDFF: variational depth from focus (Moeller, Benning, Schönlieb and Cremers, 2015).

The depth u minimizes -`DATA_WEIGHT` * sum(c(u)) + TV(u), where c is a polynomial fit to each
pixel's contrast and TV is the isotropic total variation. The constants are the defaults of
github.com/adrelino/variational-depth-from-focus.
"""

import cv2
import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import fft

from mfif_core.depth.baselines.classical import build_classical_loader

#: The frames are evenly spaced from minus this value of u to plus this value.
MAX_ABS_DEPTH = 10
#: The weight of the contrast against the total variation.
DATA_WEIGHT = 6
#: The step size and iteration count of linearized ADMM, and its penalty's growth per iteration.
STEP_SIZE = 8 / 6
ITERATION_COUNT = 400
PENALTY_GROWTH = 1.02
#: The degree of the polynomial c. It is lowered if there are too few frames to determine it.
POLYNOMIAL_DEGREE = 6
#: A pixel's contrast is divided by its maximum plus this offset, for frames from 0 to 1.
CONTRAST_OFFSET = 0.3
#: The sizes, in pixels, of the box filters on the contrast and on its argmax that initialize u.
CONTRAST_WINDOW_SIZE = (15, 15)
DEPTH_WINDOW_SIZE = (21, 21)


def compute_modified_laplacian(frame: NDArray) -> NDArray:
    """Compute the contrast measure |I_xx| + |I_yy|, summed over the colours.

    Args:
        frame: float32 RGB, as (height, width, 3).

    Returns:
        float32 (height, width).
    """
    second_difference = np.array([[1, -2, 1]], np.float32)
    horizontal = abs(cv2.filter2D(frame, -1, second_difference))
    vertical = abs(cv2.filter2D(frame, -1, second_difference.T))
    return (horizontal + vertical) @ np.ones(3, np.float32)


def _compute_gradient(image: NDArray) -> NDArray:
    """Return forward differences as (2, height, width), with 0 in the last row or column."""
    return np.stack([np.diff(image, axis=axis, append=image.take([-1], axis)) for axis in (0, 1)])


def _compute_divergence(field: NDArray) -> NDArray:
    """Return minus the adjoint of `_compute_gradient`, for a field that is 0 where that is."""
    zero = np.float32(0)
    return np.diff(field[0], axis=0, prepend=zero) + np.diff(field[1], axis=1, prepend=zero)


def _compute_laplacian_eigenvalues(length: int) -> NDArray:
    """Return the eigenvalues of the negative 1-D Laplacian, whose eigenvectors are the DCT's."""
    return 2 - 2 * np.cos(np.pi * np.arange(length, dtype=np.float32) / length)


def _estimate_frame_indices(frames: NDArray) -> NDArray:
    """Return each pixel's fractional frame index."""
    frame_count = len(frames)
    contrasts = np.stack([compute_modified_laplacian(frame) for frame in frames])
    frame_depths = np.linspace(-MAX_ABS_DEPTH, MAX_ABS_DEPTH, frame_count)
    sharpest_indices = np.argmax([cv2.blur(plane, CONTRAST_WINDOW_SIZE) for plane in contrasts], 0)
    depth = cv2.blur(frame_depths[sharpest_indices].astype(np.float32), DEPTH_WINDOW_SIZE)

    contrasts /= contrasts.max(0) + CONTRAST_OFFSET
    degree = min(POLYNOMIAL_DEGREE, frame_count - 1)
    fit_matrix = np.linalg.pinv(polynomial.polyvander(frame_depths, degree))
    derivative = np.tensordot(polynomial.polyder(fit_matrix), contrasts, 1).astype(np.float32)
    depth = _minimize_energy(depth, derivative)
    return (depth + MAX_ABS_DEPTH) / (2 * MAX_ABS_DEPTH) * (frame_count - 1)


def _minimize_energy(depth: NDArray, derivative: NDArray) -> NDArray:
    """Run linearized ADMM from `depth`. `derivative` holds c' as (degree, height, width)."""
    height, width = depth.shape
    eigenvalues = _compute_laplacian_eigenvalues(height)[:, None]
    eigenvalues = eigenvalues + _compute_laplacian_eigenvalues(width)
    split_gradient = _compute_gradient(depth)
    scaled_dual = np.zeros((2, height, width), np.float32)
    penalty = 1.0
    for _ in range(ITERATION_COUNT):
        # A gradient step on the data term, then the quadratic subproblem in the DCT domain.
        data_step = DATA_WEIGHT * STEP_SIZE * polynomial.polyval(depth, derivative, tensor=False)
        divergence = _compute_divergence(split_gradient - scaled_dual)
        spectrum = fft.dctn(depth + data_step - penalty * divergence)
        depth = fft.idctn(spectrum / (1 + penalty * eigenvalues))
        depth = depth.clip(-MAX_ABS_DEPTH, MAX_ABS_DEPTH)

        # Soft thresholding of the gradient's length, then the dual update.
        scaled_dual += _compute_gradient(depth)
        length = np.sqrt(scaled_dual[0] ** 2 + scaled_dual[1] ** 2) + 1e-12
        split_gradient = scaled_dual * np.maximum(1 - STEP_SIZE / penalty / length, 0)
        scaled_dual = (scaled_dual - split_gradient) / PENALTY_GROWTH
        penalty *= PENALTY_GROWTH
    return depth


load_estimator = build_classical_loader(_estimate_frame_indices)
