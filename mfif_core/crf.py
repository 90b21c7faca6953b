"""The fully connected CRF that turns an initial decision map into the final one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

#: The largest magnitude of a pixel's log-odds, so that its neighbors can always override it.
#: The DTMNet paper specifies neither this nor the iteration count.
MAX_LOGIT = 6
#: The number of mean-field iterations.
ITERATION_COUNT = 5


@dataclass(frozen=True)
class KernelParameters:
    """The two pairwise Gaussian kernels of the CRF.

    Attributes:
        spatial_sigma: The standard deviation of the smoothness kernel, in pixels.
        spatial_weight: The weight of the smoothness kernel.
        bilateral_sigma: The spatial standard deviation of the appearance kernel, in pixels.
        color_sigma: The color standard deviation of the appearance kernel, in 8-bit levels.
        bilateral_weight: The weight of the appearance kernel.
    """

    spatial_sigma: float
    spatial_weight: float
    bilateral_sigma: float
    color_sigma: float
    bilateral_weight: float


#: The DTMNet paper gives no settings. These were tuned on Lytro, as the paper tuned its order.
DTMNET_KERNELS = KernelParameters(
    spatial_sigma=8, spatial_weight=10, bilateral_sigma=20, color_sigma=20, bilateral_weight=10
)


def refine_decision_map(
    logit: NDArray, guide: NDArray, kernels: KernelParameters = DTMNET_KERNELS
) -> NDArray:
    """Label each pixel as source A or B, by mean-field inference.

    Args:
        logit: The log-odds (height, width) that source A is the one in focus.
        guide: A uint8 RGB image (height, width, 3) of the scene.
        kernels: The parameters of the pairwise terms.

    Returns:
        A boolean mask (height, width), True where source A is selected.
    """
    from pydensecrf import densecrf  # imported here, so that training needs no compiler

    height, width = logit.shape
    half_logit = np.clip(logit, -MAX_LOGIT, MAX_LOGIT).astype(np.float32).ravel() / 2
    field = densecrf.DenseCRF2D(width, height, 2)
    field.setUnaryEnergy(np.stack([-half_logit, half_logit]))
    field.addPairwiseGaussian(kernels.spatial_sigma, kernels.spatial_weight)
    guide = np.array(guide, order="C")  # pydensecrf requires a writable, contiguous array
    field.addPairwiseBilateral(
        kernels.bilateral_sigma, kernels.color_sigma, guide, kernels.bilateral_weight
    )
    marginals = np.asarray(field.inference(ITERATION_COUNT))  # (2, height * width)
    return (marginals[0] >= marginals[1]).reshape(height, width)
