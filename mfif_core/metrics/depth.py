"""The ten scores of the DFV paper's tables."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.errors import InputError

#: The horizontal Scharr derivative, scaled as in scikit-image, which the DFV authors' code calls.
_SCHARR_KERNEL = np.outer([3, 10, 3], [1, 0, -1]) / 16
#: The most that one pixel adds to the bumpiness, in the unit of depth, as in the authors' code.
_MAX_BUMPINESS = 0.05


def depth_scores(
    depth: NDArray, truth: NDArray, uncertainty: NDArray | None = None
) -> dict[str, float]:
    """Score one depth map against the ground truth, as the DFV paper does.

    Args:
        depth: The estimate d, a finite array (height, width), such as `Depth.depth`.
        truth: The true depth g, with the same shape and unit. Only the pixels where it is
            finite and above 0 are scored.
        uncertainty: The estimate's uncertainty at each pixel, such as `Depth.uncertainty`.

    Returns:
        The scores by name. Smaller is better, except for the deltas.

        - "MSE" and "RMS": the mean of (d - g)², and its square root.
        - "log RMS": the RMS of log d - log g; infinite if a depth is 0 or less.
        - "Abs. rel." and "Sqr. rel.": the means of abs(d - g) / g and of (d - g)² / g.
        - "delta1" to "delta3": the percentage of pixels with max(d / g, g / d) below 1.25,
          1.25² and 1.25³.
        - "Bump.": 100 times the mean magnitude of the error's second derivatives, each pixel's
          clipped at 0.05.
        - "avgUnc.": the mean of `uncertainty` over all pixels, if it is given.

    Raises:
        InputError: The maps are not 2-D and of one shape, `depth` is not finite, or `truth` has
            no pixel to score.

    Example:
        >>> import numpy as np
        >>> from mfif_core import depth_scores
        >>> scores = depth_scores(np.full((4, 4), 1.5), np.ones((4, 4)))
        >>> scores["MSE"], scores["delta1"], scores["delta2"]
        (0.25, 0.0, 100.0)
    """
    depth = np.asarray(depth, np.float64)
    truth = np.asarray(truth, np.float64)
    valid_mask = np.isfinite(truth) & (truth > 0)
    _validate_maps(depth, truth, valid_mask)
    d = depth[valid_mask]
    g = truth[valid_mask]
    nonnegative_d = np.maximum(d, 0)
    with np.errstate(divide="ignore"):
        ratio = np.maximum(nonnegative_d / g, g / nonnegative_d)
    squared_error = (d - g) ** 2
    scores = {
        "MSE": squared_error.mean(),
        "RMS": np.sqrt(squared_error.mean()),
        "log RMS": np.sqrt(np.mean(np.log(ratio) ** 2)),
        "Abs. rel.": np.mean(np.abs(d - g) / g),
        "Sqr. rel.": np.mean(squared_error / g),
    }
    for k in (1, 2, 3):
        scores[f"delta{k}"] = 100 * np.mean(ratio < 1.25**k)
    bumpiness = _compute_bumpiness(depth - np.where(valid_mask, truth, 0))
    scores["Bump."] = 100 * bumpiness[valid_mask].mean()
    if uncertainty is not None:
        scores["avgUnc."] = np.mean(uncertainty)
    return {name: float(value) for name, value in scores.items()}


def _validate_maps(depth: NDArray, truth: NDArray, valid_mask: NDArray) -> None:
    """Raise InputError unless `depth` can be scored against `truth` inside `valid_mask`."""
    if depth.ndim != pixels.GRAYSCALE_NDIM or depth.shape != truth.shape:
        raise InputError(
            f"depth has shape {depth.shape} and truth {truth.shape}; expected two maps of one size"
        )
    if not np.isfinite(depth).all():
        raise InputError("the depth map holds NaN or infinity")
    if not valid_mask.any():
        raise InputError("the truth has no pixel above 0")


def _compute_bumpiness(error: NDArray) -> NDArray:
    """Return the Frobenius norm of the error's Hessian at each pixel, up to `_MAX_BUMPINESS`."""
    squares = []
    for derivative in _compute_scharr_gradient(error):
        squares += [second**2 for second in _compute_scharr_gradient(derivative)]
    total = np.sum(squares, 0)
    return np.sqrt(total).clip(max=_MAX_BUMPINESS)


def _compute_scharr_gradient(values: NDArray) -> list[NDArray]:
    """Return the horizontal and the vertical derivative, with reflected borders."""
    return [
        cv2.filter2D(values, -1, kernel, borderType=cv2.BORDER_REFLECT)
        for kernel in (_SCHARR_KERNEL, _SCHARR_KERNEL.T)
    ]
