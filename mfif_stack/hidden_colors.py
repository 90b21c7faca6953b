"""Replace the colors that frames store under transparency.

Programs write black, white or stale values there. The analysis would take such a region for a
change of lighting or of scene, and a focus measure would take its border for detail.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.array_store import ArrayStore

#: Visible colors are averaged over this window, in pixels.
EXTENSION_WINDOW = (16, 16)
#: The weight of the whole frame's mean color, which remains where the window has no visible pixel.
GLOBAL_MEAN_WEIGHT = 0.02


def extend_visible_colors(image: NDArray) -> NDArray:
    """Give each fully transparent pixel the mean of the visible colors around it.

    Args:
        image: A frame, with or without alpha.

    Returns:
        A copy with the same alpha; `image` itself if it has no fully transparent pixel.
    """
    if not pixels.has_alpha(image) or image[..., -1].min() > 0:
        return image
    is_visible = image[..., -1:] > 0
    weights = is_visible.astype(np.float32)
    weighted_colors = pixels.get_color_channels(image) * weights
    global_mean = weighted_colors.mean((0, 1), float) / max(weights.mean(), 1e-12)
    local_sums = np.atleast_3d(cv2.blur(weighted_colors, EXTENSION_WINDOW))
    local_sums += GLOBAL_MEAN_WEIGHT * global_mean
    local_weights = np.atleast_3d(cv2.blur(weights, EXTENSION_WINDOW)) + GLOBAL_MEAN_WEIGHT
    local_means = pixels.saturate_cast(local_sums / local_weights, image.dtype)
    result = image.copy()
    np.copyto(pixels.get_color_channels(result), local_means, where=~is_visible)
    return result


def fill_hidden_colors(thumbnails: ArrayStore, frame_count: int) -> ArrayStore:
    """Give each pixel the color of the nearest frame toward the middle that is more opaque there.

    Args:
        thumbnails: Every frame's thumbnail, with an alpha channel.
        frame_count: The number of frames.

    Returns:
        New thumbnails with the original alpha. Where no frame is visible, all have the same colors.
    """
    middle_index = frame_count // 2
    middle = thumbnails[middle_index]
    for index in sorted(range(frame_count), key=lambda index: abs(index - middle_index)):
        middle = _take_more_opaque(middle, thumbnails[index])
    filled = ArrayStore()
    for chain in (range(middle_index, frame_count), range(middle_index - 1, -1, -1)):
        composite = middle
        for index in chain:
            thumbnail = thumbnails[index]
            composite = _take_more_opaque(thumbnail, composite)
            filled[index] = np.dstack([composite[..., :-1], thumbnail[..., -1]])
    return filled


def _take_more_opaque(image: NDArray, fallback: NDArray) -> NDArray:
    """Return `image`, with the pixels of `fallback` where it is invisible or less opaque."""
    alpha = image[..., -1:]
    return np.where((alpha <= 0) | (alpha < fallback[..., -1:]), fallback, image)
