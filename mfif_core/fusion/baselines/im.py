"""IM (Li, Kang, Hu and Yang 2013): build a trimap of the focused regions, and solve for a matte.

The matting is Levin's closed form, solved on the coarsest level of a pyramid. That and the
constants follow Kang's MATLAB release.
"""

from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from skimage.morphology import disk, thin

from mfif_core.fusion.baselines.classical import build_classical_method
from mfif_core.fusion.baselines.operations import blend_sources, compute_rounded_luma, sum_windows

#: A pixel is marked regardless of its neighbours if its focus measure exceeds the other source's
#: by more than this many 8-bit levels.
DECISIVE_FOCUS_DIFFERENCE = 127
#: The side of a window of the matting Laplacian in pixels, and its pixel count.
WINDOW_SIZE = 3
WINDOW_PIXELS = WINDOW_SIZE**2
#: The ridge penalty on the slope of alpha against colour, for colours from 0 to 1.
RIDGE_EPSILON = 1e-7
#: The weight of the trimap against the matting Laplacian.
TRIMAP_WEIGHT = 100.0
#: The pyramid gains a level for each of these sides, in pixels, whose square the area exceeds.
PYRAMID_THRESHOLD_SIDES = (256, 512, 768)
#: An image with a shorter side, in pixels, is not downsampled. This limit is not in the release.
MIN_DOWNSAMPLED_SIDE = 16
#: A downsampled mask is True where it is at least this value.
MASK_THRESHOLD = 0.5


def _measure_focus(source: NDArray) -> NDArray:
    """Return the larger of the top-hat and the bottom-hat transform of the luma."""
    luma = compute_rounded_luma(source)
    top_hat = cv2.morphologyEx(luma, cv2.MORPH_TOPHAT, disk(2))
    bottom_hat = cv2.morphologyEx(luma, cv2.MORPH_BLACKHAT, disk(2))
    return np.maximum(top_hat, bottom_hat)


def _apply_majority_filter(mask: NDArray, min_count: int) -> NDArray:
    """Return where at least `min_count` pixels of an 8x8 window are True."""
    return sum_windows(mask.astype(np.uint8), 8, 3) >= min_count


def _find_focused_core(focus_difference: NDArray) -> NDArray:
    """Return the core of the region in which a source's focus measure is the larger."""
    mask = _apply_majority_filter(focus_difference > 0, 32)
    mask = thin(mask, 5)
    mask = _apply_majority_filter(mask, 33)
    return mask | (focus_difference > DECISIVE_FOCUS_DIFFERENCE)


def _downsample_image(image: NDArray) -> NDArray:
    """Halve an image, without the samples whose filter reaches beyond the border."""
    height = (image.shape[0] - 3) // 2
    width = (image.shape[1] - 3) // 2
    return cv2.pyrDown(image)[1:-1, 1:-1][:height, :width]


def _extract_windows(image: NDArray) -> NDArray:
    """Return every 3x3 window, as (windows, 9, channels)."""
    views = sliding_window_view(np.atleast_3d(image), (WINDOW_SIZE, WINDOW_SIZE), (0, 1))
    return views.reshape(-1, views.shape[2], WINDOW_PIXELS).swapaxes(1, 2)


def _compute_regressors(colors: NDArray) -> tuple[NDArray, NDArray]:
    """Return the centred (windows, 9, 3) `colors`, and the matrices from 9 alphas to a slope."""
    centered = colors - colors.mean(1, keepdims=True)
    transposed = centered.swapaxes(1, 2)
    return centered, np.linalg.solve(transposed @ centered + RIDGE_EPSILON * np.eye(3), transposed)


def _solve_matting(image: NDArray, known_mask: NDArray, foreground_mask: NDArray) -> NDArray:
    """Solve (L + w K) alpha = w K v for the matting Laplacian L, known pixels K and values v."""
    pixel_count = known_mask.size
    has_unknown = ~_extract_windows(known_mask).all((1, 2))
    pixel_indices = np.arange(pixel_count).reshape(known_mask.shape)
    pixel_indices = _extract_windows(pixel_indices)[has_unknown, :, 0]
    centered, regressors = _compute_regressors(_extract_windows(image)[has_unknown])
    entries = np.eye(WINDOW_PIXELS) - 1 / WINDOW_PIXELS - centered @ regressors
    rows = np.repeat(pixel_indices, WINDOW_PIXELS, 1).ravel()
    columns = np.tile(pixel_indices, WINDOW_PIXELS).ravel()
    laplacian = sparse.coo_array((entries.ravel(), (rows, columns)), (pixel_count, pixel_count))
    system = (laplacian + sparse.diags_array(TRIMAP_WEIGHT * known_mask.ravel())).tocsc()
    right_hand_side = TRIMAP_WEIGHT * (known_mask * foreground_mask).ravel()
    return spsolve(system, right_hand_side).reshape(known_mask.shape).clip(0, 1)


def _estimate_alpha(
    image: NDArray, known_mask: NDArray, foreground_mask: NDArray, level_count: int
) -> NDArray:
    """Solve the matting on the coarsest of `level_count` levels, and upsample its linear model."""
    shape = known_mask.shape
    if level_count == 1 or min(shape) < MIN_DOWNSAMPLED_SIDE:
        if not known_mask.any():
            return np.full(shape, 0.5)
        return _solve_matting(image, known_mask, foreground_mask)
    coarse_image = _downsample_image(image)
    coarse_known = _downsample_image(known_mask.astype(float)) >= MASK_THRESHOLD
    coarse_foreground = _downsample_image(foreground_mask.astype(float)) >= MASK_THRESHOLD
    coarse_alpha = _estimate_alpha(coarse_image, coarse_known, coarse_foreground, level_count - 1)

    # In each window, alpha = slope . colour + offset.
    colors = _extract_windows(coarse_image)
    alphas = _extract_windows(coarse_alpha)
    slope = (_compute_regressors(colors)[1] @ alphas)[..., 0]
    offset = alphas.mean((1, 2)) - np.sum(slope * colors.mean(1), 1)
    coefficients = np.c_[slope, offset].reshape(len(coarse_image) - 2, -1, 4)

    # Fine pixel 2n + 2 lies on coarse pixel n, whose window has index n - 1.
    upsample = partial(
        ndimage.affine_transform,
        matrix=[0.5, 0.5],
        offset=-2,
        output_shape=shape,
        order=1,
        mode="nearest",
    )
    coefficients = np.dstack([upsample(plane) for plane in np.moveaxis(coefficients, 2, 0)])
    return np.sum(coefficients[..., :3] * image, 2) + coefficients[..., 3]


def _blend_pair(source_a: NDArray, source_b: NDArray) -> NDArray:
    """Blend the sources by the alpha matte of A's focused region."""
    focus_difference = _measure_focus(source_a) - _measure_focus(source_b)
    if min(focus_difference.shape) < WINDOW_SIZE:
        return blend_sources(focus_difference >= 0, source_a, source_b)
    core_a = _find_focused_core(focus_difference)
    core_b = _find_focused_core(-focus_difference)
    level_count = 1 + sum(focus_difference.size > side**2 for side in PYRAMID_THRESHOLD_SIDES)
    known_mask = core_a ^ core_b
    foreground_mask = core_a & ~core_b
    alpha = _estimate_alpha(source_a.astype(float) / 255, known_mask, foreground_mask, level_count)
    weight_a = alpha[..., None]
    # The release clips B's weight but not A's, and the paper's scores depend on that.
    weight_b = 1 - np.rint(255 * weight_a.clip(0, 1)) / 255
    return (weight_a * source_a + weight_b * source_b).clip(0, 255)


fuse = build_classical_method(_blend_pair)
