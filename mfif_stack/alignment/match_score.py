"""The one score by which every candidate alignment of two frames is ranked.

A change of focus can pass for motion: a spot swells, and an edge spreads. So in each tile the
sharper frame is first blurred until it resembles the other most, and only then are they correlated.
A tile's score is bounded, so that no few tiles can decide.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.alignment.pyramid import Level

#: The side of a tile, in pixels of the pyramid level.
TILE_PIXELS = 12
#: A tile has no score if under this fraction of it lies in the frames' overlap.
MIN_TILE_COVERAGE = 0.5
#: The blurs that are tried, as the sigmas of Gaussians that are applied one after another.
BLUR_SIGMAS_PIXELS = (0.9, 1.3, 2.0, 3.2)
#: A tile's score stops rising once this fraction of its variance is unexplained.
MIN_UNEXPLAINED_VARIANCE = 0.01
#: Detail of less than this variance, in a level of mean 1, is below any sensor's noise.
MIN_VARIANCE = 1e-7
#: A candidate is significantly better if it gains this many standard errors, and this fraction.
SIGNIFICANT_ERRORS = 4.0
SIGNIFICANT_FRACTION = 0.06


@dataclass(frozen=True)
class MatchScore:
    """How well two frames agree under one alignment.

    Attributes:
        tile_scores: Minus the logarithm of each tile's unexplained variance; NaN outside the
            frames' overlap.
        correlation: That of all the frames' detail, after blur matching.
    """

    tile_scores: NDArray
    correlation: float

    def is_significantly_better(
        self,
        other: MatchScore,
        min_fraction: float = SIGNIFICANT_FRACTION,
        min_errors: float = SIGNIFICANT_ERRORS,
    ) -> bool:
        """Compare two scores of the same frames, tile by tile.

        Args:
            other: The score of the simpler alignment.
            min_fraction: The required mean gain, as a fraction of the mean of `other`.
            min_errors: The required mean gain, in standard errors.

        Returns:
            True if the mean gain over the tiles that both cover exceeds both thresholds.
        """
        gains = self.tile_scores - other.tile_scores
        is_shared = ~np.isnan(gains)
        gains = gains[is_shared]
        if gains.size <= 1:  # there is no standard error
            return False
        standard_error = gains.std() / np.sqrt(gains.size)
        baseline = other.tile_scores[is_shared].mean()
        threshold = max(min_errors * standard_error, min_fraction * baseline)
        return bool(gains.mean() > threshold)


def score_transform(fixed: Level, moving: Level, transform: NDArray) -> MatchScore:
    """Score a transform on one level of two frames' pyramids.

    Args:
        fixed: A level of the first frame.
        moving: The same level of the second.
        transform: The matrix from the first frame's pixels to the second's, at full resolution.

    Returns:
        The score within their overlap.
    """
    # Linear interpolation would smooth the noise, and so favor any transform over the identity.
    return score_images(fixed.image, *moving.apply_transform(transform, cv2.INTER_CUBIC))


def score_images(fixed: NDArray, aligned: NDArray, valid_mask: NDArray) -> MatchScore:
    """Score two images that are already aligned.

    Args:
        fixed: A level's (height, width) float32 image.
        aligned: The other frame's, in the same geometry.
        valid_mask: (height, width) uint8, which is 1 in their overlap and 0 elsewhere.

    Returns:
        The score within that overlap.
    """
    rows, columns = (side // TILE_PIXELS for side in fixed.shape)
    window = np.s_[: rows * TILE_PIXELS, : columns * TILE_PIXELS]
    weights = valid_mask[window].astype(np.float32)

    def average_tiles(plane: NDArray) -> NDArray:
        return cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA).ravel()

    def compute_bands(image: NDArray) -> list[NDArray]:
        """Return the image's detail under each blur, starting with none."""
        bands = [image - cv2.blur(image, (TILE_PIXELS - 1, TILE_PIXELS - 1))]
        for sigma in BLUR_SIGMAS_PIXELS:
            side = 2 * round(2.2 * sigma) + 1
            bands.append(cv2.GaussianBlur(bands[-1], (side, side), sigma))
        return [band[window] * weights for band in bands]

    fixed_bands = compute_bands(fixed)
    aligned_bands = compute_bands(aligned)
    covariances = []
    norms = []
    for own_band, other_bands in (
        (fixed_bands[0], aligned_bands),
        (aligned_bands[0], fixed_bands[1:]),
    ):
        own_variance = average_tiles(own_band * own_band) + MIN_VARIANCE
        for other_band in other_bands:
            other_variance = average_tiles(other_band * other_band) + MIN_VARIANCE
            covariances.append(average_tiles(own_band * other_band))
            norms.append(np.sqrt(own_variance * other_variance))
    correlations = np.divide(covariances, norms)
    best = correlations.argmax(0), np.arange(rows * columns)
    tile_correlations = correlations[best].clip(0, 1)
    tile_norms = np.array(norms)[best]
    correlation = float(tile_correlations @ tile_norms / tile_norms.sum())
    tile_scores = -np.log(1 - (1 - MIN_UNEXPLAINED_VARIANCE) * tile_correlations**2)
    tile_scores[average_tiles(weights) < MIN_TILE_COVERAGE] = np.nan
    return MatchScore(tile_scores, correlation)
