"""Smoothed gray copies of a thumbnail at several sizes, on which frames are compared."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment import geometry

#: Levels are halved until their long side is at most this.
COARSEST_SIDE_PIXELS = 100
#: No level has a shorter side than this, and smaller frames are not aligned.
MIN_SIDE_PIXELS = 24
#: The sigma of the Gaussian that smooths each level, in that level's pixels.
SMOOTHING_SIGMA = 1.2


@dataclass(frozen=True)
class Level:
    """One level of a pyramid.

    Attributes:
        image: Smoothed luma with a mean magnitude of about 1, as (height, width) float32.
        scale: The number of frame pixels that one of its pixels spans.
    """

    image: NDArray
    scale: int

    @property
    def to_frame(self) -> NDArray:
        """The 3x3 matrix from this level's coordinates to the frame's."""
        offset = (self.scale - 1) / 2
        return np.array([[self.scale, 0, offset], [0, self.scale, offset], [0, 0, 1]])

    def apply_transform(
        self, transform: NDArray, interpolation: int = cv2.INTER_LINEAR
    ) -> tuple[NDArray, NDArray]:
        """Resample the level.

        Args:
            transform: The matrix from the result to this frame, at full resolution.
            interpolation: One of OpenCV's `INTER_*` flags.

        Returns:
            The resampled image, and a uint8 mask that is 1 at its valid pixels.
        """
        matrix = geometry.rescale_transform(transform, self.scale)
        interior = np.zeros(self.image.shape, np.uint8)
        interior[2:-2, 2:-2] = 1  # smoothing has extrapolated the border
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
        warped_interior = cv2.warpAffine(interior, matrix, interior.shape[::-1], flags=flags)
        return geometry.warp_affine(self.image, matrix, interpolation), interior * warped_interior


#: Levels from coarse to fine.
type Pyramid = list[Level]


def normalize_grayscale(thumbnail: NDArray) -> NDArray:
    """Remove a thumbnail's color and exposure.

    Args:
        thumbnail: A frame's thumbnail, in any dtype.

    Returns:
        Its luma divided by its mean magnitude, as (height, width) float32.
    """
    gray = pixels.to_grayscale(thumbnail)
    return gray / np.float32(abs(gray[::2]).mean() or 1)


def build_pyramid(thumbnail: NDArray, scale: int) -> Pyramid:
    """Halve a thumbnail repeatedly, and smooth each size.

    Args:
        thumbnail: A frame's thumbnail.
        scale: The number of frame pixels that one of its pixels spans.

    Returns:
        The levels from coarse to fine. The last has the thumbnail's size.
    """
    gray = normalize_grayscale(thumbnail)
    levels = [Level(cv2.GaussianBlur(gray, (0, 0), SMOOTHING_SIGMA), scale)]
    while max(gray.shape) > COARSEST_SIDE_PIXELS and min(gray.shape) >= 2 * MIN_SIDE_PIXELS:
        gray = pixels.downsample(gray, 2)
        scale *= 2
        levels.append(Level(cv2.GaussianBlur(gray, (0, 0), SMOOTHING_SIGMA), scale))
    return levels[::-1]


def apply_bandpass(image: NDArray) -> NDArray:
    """Remove the shading from a level.

    Args:
        image: A level's image, which is already smoothed.

    Returns:
        Its detail, with a mean near 0.
    """
    return image - cv2.GaussianBlur(image, (0, 0), 2)


def normalize_contrast(image: NDArray) -> NDArray:
    """Equalize the local contrast of a level, so that dust counts only by its area.

    Args:
        image: A level's image.

    Returns:
        Its detail, of about unit amplitude. Unusually strong detail is attenuated further.
    """
    detail = apply_bandpass(image)
    energy = cv2.blur(detail * detail, (5, 5)).clip(0)
    typical_energy = pixels.compute_median(energy[::3, ::3]) + np.float32(1e-8)
    amplitude = np.sqrt(energy + typical_energy)
    outlier_penalty = energy / (8 * np.sqrt(typical_energy))
    return detail / (amplitude + outlier_penalty)
