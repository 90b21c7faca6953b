"""Test whether two images show the same scene, regardless of focus, exposure and dtype."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.io.reading import read_image

#: The correlation of thumbnails above which two images show one scene. In the Lytro, MFFW,
#: Nature and Savić sets, the sources of a pair reach at least 0.48, and other scenes at most 0.38.
MIN_SCENE_CORRELATION = 0.4
#: The width and height of a thumbnail, in pixels: few enough to average out defocus.
_THUMBNAIL_SIZE = (24, 24)
#: The sigma of the blur that is subtracted from a thumbnail, in its pixels. Unrelated scenes share
#: their coarsest structure, such as a bright sky.
_HIGH_PASS_SIGMA = 2


def correlate_images(first: Path | NDArray, second: Path | NDArray) -> float:
    """Correlate the high-passed grayscale thumbnails of two images.

    Args:
        first: An image, or its file.
        second: Another, of any size and dtype.

    Returns:
        A value from -1 to 1. It is 1 if both images are uniform, and 0 if only one is.

    Raises:
        InputError: A file cannot be read, or an array is not an image.
    """
    first_thumbnail = _build_thumbnail(first)
    second_thumbnail = _build_thumbnail(second)
    if not first_thumbnail.any() and not second_thumbnail.any():
        return 1.0
    return float(np.vdot(first_thumbnail, second_thumbnail))


def _build_thumbnail(source: Path | NDArray) -> NDArray:
    """Return a high-passed thumbnail of unit norm, or zeros for a uniform image."""
    if isinstance(source, Path):
        image = read_image(source)
    else:
        image = pixels.validate_frame(source, "a source")
    gray = pixels.to_grayscale(image)
    thumbnail = cv2.resize(gray - gray.min(), _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    detail = thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), _HIGH_PASS_SIGMA)
    return detail / (np.linalg.norm(detail) or 1)
