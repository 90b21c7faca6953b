"""Full-reference scores, for scenes whose all-in-focus image is known: PSNR and SSIM."""

import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.inputs import ScoreInputs
from mfif_core.metrics.ssim import compute_ssim
from mfif_stack import pixels

#: The columns that `compute_truth_scores` returns.
TRUTH_SCORES = ("PSNR", "SSIM")


def psnr(image: NDArray, truth: NDArray, mask: NDArray | None = None) -> float:
    """Compute the peak signal-to-noise ratio over all channels.

    Args:
        image: An image with the shape and intensity scale of `truth`.
        truth: The ground truth. Its dtype sets the peak: 1 for floats, or the largest integer.
        mask: A boolean array (height, width) of the pixels to include; by default all.

    Returns:
        The ratio in dB; infinity for identical images.
    """
    squared_error = np.square(image.astype(np.float32) - truth)
    if mask is not None:
        squared_error = squared_error[mask]
    mean_squared_error = float(squared_error.mean(dtype=np.float64))
    if not mean_squared_error:
        return np.inf
    peak = pixels.get_max_value(truth)
    return float(10 * np.log10(peak**2 / mean_squared_error))


def compute_truth_scores(inputs: ScoreInputs) -> NDArray:
    """Score every fused image against the ground truth.

    Args:
        inputs: Images that were prepared with `with_truth=True`.

    Returns:
        A float64 array (fused image count, 2) of PSNR and SSIM. PSNR is computed in color if both
        images are in color, and SSIM always on gray levels.
    """
    assert inputs.truth is not None
    *fused_images, truth = (
        np.clip(image / data_range, 0, 1)
        for image, data_range in zip(inputs.color_images, inputs.data_ranges, strict=True)
    )
    psnr_values = []
    for fused in fused_images:
        if fused.shape == truth.shape:
            psnr_values.append(psnr(fused, truth))
        else:
            psnr_values.append(psnr(pixels.to_grayscale(fused), pixels.to_grayscale(truth)))
    ssim_values = compute_ssim(inputs.truth, *inputs.fused)
    return np.column_stack([psnr_values, ssim_values])
