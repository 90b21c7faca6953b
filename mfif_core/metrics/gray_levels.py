"""Quantize images to the 256 gray levels on which the fusion scores are defined."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels


def to_gray_levels(image: NDArray, data_range: float) -> NDArray:
    """Convert an image to luma, and round halves up as MATLAB does.

    Args:
        image: A grayscale or RGB image of any dtype, without alpha.
        data_range: The value of white. Values below 0 or above it are clipped.

    Returns:
        A float64 array (height, width) of whole numbers from 0 to 255.
    """
    values: NDArray = np.atleast_3d(image).astype(np.float64)
    if image.dtype != np.uint8:
        np.clip(values * (255 / data_range), 0, 255, out=values)
    if values.shape[2] == pixels.RGB_CHANNEL_COUNT:
        luma = cv2.transform(values, pixels.LUMA_WEIGHTS[None])
    else:
        luma = values[..., 0]
    return np.floor(luma + 0.5)


def stretch_levels(image: NDArray) -> NDArray:
    """Stretch the contrast linearly, as the toolbox does before several scores.

    Args:
        image: Gray levels (height, width), not all equal.

    Returns:
        Gray levels of that shape, whose minimum is 0 and whose maximum is 255.
    """
    min_level = image.min()
    level_range = image.max() - min_level
    return np.floor((image - min_level) / level_range * 255 + 0.5)
