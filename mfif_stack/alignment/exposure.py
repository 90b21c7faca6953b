"""Measure and undo flicker and drift: changes of brightness or color over a whole frame."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment import geometry
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource
from mfif_stack.threads import parallel_map

#: The exponent from stored values to linear light: the usual approximation of sRGB's curve.
GAMMA = 2.2
#: Frames are compared in a grid of this many patches a side.
PATCH_GRID_SIZE = 12
#: A patch is used if more than this fraction of it is inside the frame and opaque, and if its mean
#: is under this fraction of the maximum value, near which values are clipped.
MIN_PATCH_COVERAGE = 0.99
MAX_PATCH_INTENSITY = 0.95
#: A thumbnail that is to be downsampled by more than this is first subsampled by 2, for speed.
MAX_UNSAMPLED_FACTOR = 2
#: Exposure is corrected only if some frame's log gain exceeds this, and this many times the median
#: absolute deviation between its patches.
MIN_SIGNIFICANT_LOG_GAIN = 0.005
SIGNIFICANT_MADS = 1.5
#: No patch counts for more than this many times the median residual.
MAX_INFLUENCE_MADS = 6
#: A change of intensity by this factor or more is not taken for exposure.
MAX_GAIN = 3.0


def estimate_gains(source: FrameSource, plan: Plan, transforms: NDArray) -> dict[int, NDArray]:
    """Estimate the factors that bring each frame to the reference's exposure and white balance.

    Defocus keeps the mean of linear light only, and a file does not reliably say whether it is
    linear. So the frames are compared both as stored and with a gamma undone, and the encoding in
    which the gains follow a steady trend more closely is used.

    Args:
        source: The scanned frames, with their thumbnails.
        plan: The used frames and the reference.
        transforms: (frame_count, 3, 3) matrices from the reference to each frame.

    Returns:
        One gain for each color channel, by frame index. Frames that need none are omitted.
    """

    def measure_frame(index: int) -> NDArray:
        transform = geometry.rescale_transform(transforms[index], source.thumbnail_scale)
        return _measure_patches(source.thumbnails[index], transform)

    indices = [plan.reference, *(index for index in plan.used if index != plan.reference)]
    reference, *others = parallel_map(measure_frame, indices)
    estimates = np.array([_compare_patches(reference, patches) for patches in others])
    log_gains, mads = estimates.swapaxes(0, 1)  # each (frames, encodings, colors)
    positions = {index: position for position, index in enumerate(plan.used)}
    offsets = np.array([positions[index] - positions[plan.reference] for index in indices[1:]])
    encoding = _select_encoding(offsets, log_gains.mean(2))
    # Significance must not depend on the encoding: a change counts as far as it shows in both.
    agreed_log_gains = abs(np.clip(0, log_gains.min(1), log_gains.max(1)))
    threshold = np.maximum(SIGNIFICANT_MADS * mads[:, encoding], MIN_SIGNIFICANT_LOG_GAIN)
    if not (agreed_log_gains > threshold).any():
        return {}
    return {
        index: np.exp(log_gain)
        for index, log_gain in zip(indices[1:], log_gains[:, encoding], strict=True)
        if MIN_SIGNIFICANT_LOG_GAIN / 2 < abs(log_gain).max() < np.log(MAX_GAIN)
    }


def _select_encoding(offsets: NDArray, log_gains: NDArray) -> int:
    """Return the column of `log_gains` that a steady drift, or for a pair no change, fits best."""
    if len(offsets) > 1:
        slopes = offsets @ log_gains / (offsets @ offsets)
        log_gains = log_gains - np.outer(offsets, slopes)
    return int(np.square(log_gains).sum(0).argmin())


def _measure_patches(thumbnail: NDArray, transform: NDArray) -> NDArray:
    """Return the aligned patches' means as (encodings, colors, patches); NaN if unusable."""
    factor = max(min(thumbnail.shape[:2]) // (8 * PATCH_GRID_SIZE), 1)
    if factor > MAX_UNSAMPLED_FACTOR:  # a patch has thousands of pixels, so a quarter is enough
        thumbnail = cv2.resize(thumbnail, None, None, 0.5, 0.5, cv2.INTER_NEAREST)
        transform = geometry.rescale_transform(transform, 2)
        factor = (factor + 1) // 2
    stored = pixels.get_color_channels(thumbnail).astype(np.float32)
    if stored.min() < -0.05 * stored.max():  # signed values have no exposure to match
        return np.full((2, stored.shape[2], PATCH_GRID_SIZE**2), np.nan)
    max_value = np.float32(pixels.get_max_value(thumbnail))
    stored = stored.clip(0) / max_value
    transform = geometry.rescale_transform(transform, factor)

    def align_image(image: NDArray) -> NDArray:
        return geometry.warp_affine(pixels.downsample(image, factor), transform)

    encodings = []
    for image in (stored, cv2.pow(stored, GAMMA)):
        aligned = align_image(image)
        encodings.append(_average_patches(aligned))
    means = np.array(encodings, float)
    valid_mask = geometry.compute_valid_mask(transform, *aligned.shape[:2])
    is_usable = _average_patches(valid_mask.astype(np.float32)) > MIN_PATCH_COVERAGE
    if pixels.has_alpha(thumbnail):
        opacity = thumbnail[..., -1].astype(np.float32) / max_value
        is_usable &= _average_patches(align_image(opacity)) > MIN_PATCH_COVERAGE
    if thumbnail.dtype.kind == "u":
        is_usable = is_usable & (means[0] < MAX_PATCH_INTENSITY)
    return np.where(is_usable, means, np.nan)


def _average_patches(image: NDArray) -> NDArray:
    """Average over windows that overlap, so that defocus moves little light between them."""
    cells = cv2.resize(image, (3 * PATCH_GRID_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    patches = cv2.GaussianBlur(cells, (5, 5), 1.2)[1::3, 1::3]
    return patches.reshape(PATCH_GRID_SIZE**2, -1).T


def _compare_patches(reference: NDArray, frame: NDArray) -> NDArray:
    """Return the log gain and the MAD of the patches' own, as (2, encodings, colors).

    Defocus moves light between patches but keeps its sum. So the gain is the ratio of the sums,
    with each patch's influence limited in case something moved there.
    """
    result = np.zeros((2, *reference.shape[:2]))
    for encoding, color in np.ndindex(reference.shape[:2]):
        pairs = np.array([reference[encoding, color], frame[encoding, color]])
        expected, actual = pairs[:, (pairs > 0).all(0)]
        if actual.size < PATCH_GRID_SIZE:
            continue
        is_bright = expected >= 0.1 * expected.mean()
        log_ratios = np.log(expected[is_bright] / actual[is_bright])
        median = pixels.compute_median(log_ratios)
        gain = np.exp(median)
        for _ in range(3):
            residuals = expected - gain * actual
            limit = MAX_INFLUENCE_MADS * pixels.compute_median(abs(residuals))
            gain *= np.exp(residuals.clip(-limit, limit).sum() / expected.sum())
        mad = pixels.compute_median(abs(log_ratios - median))
        exponent = GAMMA if encoding else 1
        result[:, encoding, color] = np.log(gain), mad
        result[:, encoding, color] /= exponent
    return result


def build_gain_function(image: NDArray, gains: NDArray) -> Callable[[NDArray], NDArray]:
    """Prepare the application of a frame's gains.

    Args:
        image: The frame, of which only the dtype and the channels are read.
        gains: One factor for each color channel.

    Returns:
        A function that scales any window of the frame, and keeps its dtype and alpha. An integer at
        the maximum stays there, and no other value reaches it.
    """
    if pixels.has_alpha(image):
        gains = np.append(gains, 1)
    if image.dtype.kind == "f":
        return lambda window: window * gains.astype(image.dtype)
    max_value = pixels.get_max_value(image)
    levels = np.arange(max_value + 1)
    curves = []
    for gain in gains:
        knee = 0.96 * max_value / max(gain, 1)
        inputs = [0, knee, max_value - 1, max_value]
        outputs = [0, knee * gain, max_value - 1, max_value]
        curves.append(np.interp(levels, inputs, outputs))
    table = pixels.saturate_cast(np.dstack(curves), image.dtype)
    return lambda window: cv2.LUT(window, table)
