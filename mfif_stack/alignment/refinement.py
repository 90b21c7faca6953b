"""Refine the transform between two differently focused frames, by Gauss-Newton steps.

Matching whole images (as ECC does) lets a few strong edges decide, and those are often dust on the
sensor or outlines that defocus has displaced. Here each small tile measures its own shift, after
allowing for a change of blur and brightness, and no tile can outweigh the others.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment import geometry
from mfif_stack.alignment.pyramid import SMOOTHING_SIGMA, Level

#: No tile is trusted to better than this, in pixels of its level.
TILE_PRECISION_PIXELS = 0.03
#: Every tile is assumed to have a residual of this fraction of the median squared difference.
MIN_RESIDUAL_FRACTION = 0.05
#: A level has converged when a step moves no corner by this many of its pixels: the first value on
#: the finest level, and the second on the others.
FINAL_STEP_PIXELS = 0.1
COARSE_STEP_PIXELS = 0.3
#: The most steps on the coarsest level and on each other one, and the reweightings in a step.
COARSEST_STEP_COUNT = 10
STEP_COUNT = 4
REWEIGHTING_COUNT = 4
#: A finer level is not used if noise explains more than this fraction of its gradients.
MAX_NOISE_FRACTION = 0.2
#: Refinement has diverged once the transform changes areas by this factor, either way.
MAX_AREA_RATIO = 4
#: Tiles are 16 pixels a side in a level with more pixels than this, and otherwise 8.
LARGE_LEVEL_PIXELS = 60_000

#: Motion models, as (3, 2 x 4) matrices: the weights of x, y and 1 in a point's horizontal and then
#: vertical movement, for a change of scale, a rotation and the two shifts.
SIMILARITY = np.array(
    [[1, 0, 0, 0, 0, 1, 0, 0], [0, -1, 0, 0, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0, 1]], float
)
TRANSLATION = SIMILARITY * [[0], [0], [1]]


@dataclass(frozen=True)
class Estimate:
    """A transform between two frames.

    Attributes:
        transform: The 3x3 matrix from the fixed frame's pixels to the moving frame's.
        variance: That of the position of a corner, in square pixels of the frame.
        tile_moments: What `compute_tile_moments` found in the last step, if there was one.
        is_behind_static_pattern: It was found with a static pattern masked. It is exempt from
            `match_score`, which would favor the pattern.
    """

    transform: NDArray
    variance: float = 0
    tile_moments: NDArray | None = None
    is_behind_static_pattern: bool = False


@dataclass(frozen=True)
class _Step:
    """One iteration's result, how far it moved a corner, and how much of the gradient is noise."""

    estimate: Estimate
    size_pixels: float
    noise_fraction: float


def refine_transform(
    level_pairs: list[tuple[Level, Level]], transform: NDArray, model: NDArray
) -> Estimate | None:
    """Refine a transform from coarse to fine.

    Refinement ends early at a level where noise dominates, as it does in strongly blurred frames.

    Args:
        level_pairs: The (fixed, moving) levels, from coarse to fine.
        transform: The initial 3x3 matrix from the fixed frame's pixels to the moving frame's.
        model: `SIMILARITY` or `TRANSLATION`.

    Returns:
        The refined estimate, or None if the iteration diverges.
    """
    estimate = None
    for pair in level_pairs:
        step_count = COARSEST_STEP_COUNT if pair is level_pairs[0] else STEP_COUNT
        tolerance = FINAL_STEP_PIXELS if pair is level_pairs[-1] else COARSE_STEP_PIXELS
        for step_index in range(step_count):
            step = _compute_gauss_newton_step(*pair, transform, model)
            if estimate and step_index == 0 and step.noise_fraction > MAX_NOISE_FRACTION:
                return estimate
            estimate = step.estimate
            transform = estimate.transform
            if not 1 / MAX_AREA_RATIO < np.linalg.det(transform) < MAX_AREA_RATIO:
                return None
            if step.size_pixels < tolerance:
                break
    return estimate


def compute_tile_moments(
    fixed: NDArray, moving: NDArray, valid_mask: NDArray
) -> tuple[NDArray, NDArray]:
    """Compute each tile's normal equations for a shift.

    Everything that a change of brightness or of blur could explain is projected out first.

    Args:
        fixed: A level's (height, width) float32 image.
        moving: The other frame's, under the current transform.
        valid_mask: (height, width), which is 1 in their overlap and 0 elsewhere.

    Returns:
        The tiles' centers as (3, rows * columns) columns (x, y, 1), and the second moments of
        (gradient x, gradient y, difference) as (rows, columns, 3, 3).
    """
    side = 16 if fixed.size > LARGE_LEVEL_PIXELS else 8
    rows, columns = (length // side for length in fixed.shape)
    mean = (fixed + moving) / 2
    gradient_x, gradient_y = _compute_gradients(mean)
    laplacian = cv2.Laplacian(mean, -1)
    # Light blurs linearly but is stored with a gamma, which adds the squared gradient.
    squared_gradient = gradient_x * gradient_x + gradient_y * gradient_y
    nuisances = [np.ones_like(mean), mean, laplacian, squared_gradient]
    # A blur that grows across a tile looks like a small shift that way, which over a long stack
    # would add up. Our smoothing sets how much, less the frame's own blur, whose variance is about
    # the energy of the gradient over that of the Laplacian.
    gradient_energy = cv2.blur(squared_gradient, (15, 15))
    laplacian_energy = abs(cv2.blur(laplacian * laplacian, (15, 15)))
    blur_variance = SMOOTHING_SIGMA**2 - 0.95 * gradient_energy / (laplacian_energy + 1e-12)
    y, x = (np.arange(length, dtype=np.float32) % side - (side - 1) / 2 for length in mean.shape)
    for ramp, derivative in zip((x, y.reshape(-1, 1)), _compute_gradients(laplacian), strict=True):
        nuisances.append(ramp * laplacian + blur_variance * derivative)
    planes = [*nuisances, gradient_x, gradient_y, fixed - moving]

    def split_tiles(plane: NDArray) -> NDArray:
        whole_tiles = plane[: rows * side, : columns * side]
        return whole_tiles.reshape(rows, side, columns, side).swapaxes(1, 2)

    samples = np.empty((rows, columns, len(planes), side, side), np.float32)
    for index, plane in enumerate(planes):
        samples[:, :, index] = split_tiles(plane)
    vectors = samples.reshape(rows * columns, len(planes), -1)
    intensities = vectors[:, 1]
    intensities -= intensities.mean(1, keepdims=True)
    vectors *= split_tiles(valid_mask).reshape(rows * columns, 1, -1)
    products = vectors @ vectors.swapaxes(1, 2)
    gram = products.transpose(1, 2, 0).astype(float, "C") / side**2
    for _ in nuisances:  # Gaussian elimination of the first variable
        pivot = gram[0, 0] * (1 + 1e-5) + 1e-20
        coefficients = gram[:1, 1:] / pivot
        explained = gram[1:, :1] * coefficients
        gram = gram[1:, 1:] - explained
    center_y, center_x = np.indices((rows, columns)).reshape(2, -1) * side + (side - 1) / 2
    centers = np.array([center_x, center_y, np.ones_like(center_x)])
    return centers, np.ascontiguousarray(gram.transpose(2, 0, 1)).reshape(rows, columns, 3, 3)


def _compute_gradients(image: NDArray) -> list[NDArray]:
    """Return the derivatives along x and y, per pixel."""
    return [cv2.Scharr(image, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1))]


def _build_basis(points: NDArray, model: NDArray) -> NDArray:
    """Return how each column (x, y, 1) moves with the model's parameters, as (points, 2, 4)."""
    return (points.T @ model).reshape(-1, 2, 4)


def _compute_gauss_newton_step(
    fixed: Level, moving: Level, transform: NDArray, model: NDArray
) -> _Step:
    """Update `transform` once, by iteratively reweighted least squares over the tiles."""
    centers, tile_moments = compute_tile_moments(fixed.image, *moving.apply_transform(transform))
    moments = tile_moments.reshape(-1, 3, 3)
    structure = moments[:, :2, :2]  # (tiles, 2, 2)
    gradient_residual = moments[:, :2, 2]  # (tiles, 2)
    squared_difference = moments[:, 2, 2]  # (tiles,)
    contrast = abs(np.trace(structure, axis1=1, axis2=2))
    basis = _build_basis(centers, model)
    weighted_basis = structure @ basis
    tile_hessians = (basis.swapaxes(1, 2) @ weighted_basis).reshape(-1, 16)
    min_residual = MIN_RESIDUAL_FRACTION * pixels.compute_median(abs(squared_difference)) + 1e-12
    min_residual = min_residual + TILE_PRECISION_PIXELS**2 * contrast
    parameters = np.zeros(4)
    for _ in range(REWEIGHTING_COUNT):  # a tile that the transform explains badly loses weight
        shifts = (basis.reshape(-1, 4) @ parameters).reshape(-1, 2)
        prediction = weighted_basis.reshape(-1, 4) @ parameters
        remainder = gradient_residual - prediction.reshape(-1, 2)
        explained = (shifts * (gradient_residual + remainder)) @ (1, 1)
        residuals = abs(squared_difference - explained)
        weights = 1 / (residuals + min_residual)
        hessian = (weights @ tile_hessians).reshape(4, 4)
        inverse_hessian = np.linalg.inv(hessian + 1e-6 * np.eye(4))
        tile_gradients = np.einsum("ni,nij->nj", weights.reshape(-1, 1) * remainder, basis)
        parameters += inverse_hessian @ tile_gradients.sum(0)

    # The covariance is the tiles' disagreement, plus their own uncertainty in case they are few.
    influences = tile_gradients @ inverse_hessian
    covariance = influences.T @ influences + inverse_hessian / 2
    height, width = fixed.image.shape
    corner_basis = _build_basis(geometry.build_corners(0, 0, width - 1, height - 1), model)
    corner_variances = (corner_basis @ covariance * corner_basis).sum((1, 2))
    # Where the image cannot fix the transform, as on a ramp, this is huge and may round to below 0.
    variance = float(abs(corner_variances).max()) * fixed.scale**2

    scale, rotation, x, y = parameters
    step = np.array([[1 + scale, -rotation, x], [rotation, 1 + scale, y], [0, 0, 1]])
    transform = transform @ fixed.to_frame @ step @ np.linalg.inv(fixed.to_frame)
    step_pixels = geometry.compute_displacement(step, height, width)
    # Noise alone gives a gradient energy of 1 / (4 sigma^2) times the squared difference.
    noise_contrast = (weights @ residuals) / (4 * SMOOTHING_SIGMA**2)
    noise_fraction = float(noise_contrast / (weights @ contrast + 1e-12))
    return _Step(Estimate(transform, variance, tile_moments), step_pixels, noise_fraction)
