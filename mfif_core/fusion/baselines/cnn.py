"""CNN (Liu, Chen, Peng and Wang 2017): a Siamese network compares 16x16 patches.

The layers and constants are those of the author's release (github.com/yuliu316316/CNN-Fusion).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.fusion import pairwise
from mfif_core.fusion.baselines.learned import (
    build_input_tensor,
    build_learned_method,
    convert_to_luma,
)
from mfif_core.fusion.baselines.operations import (
    blend_sources,
    remove_small_regions,
    smooth_mask,
    sum_windows,
)
from mfif_core.networks.layers import build_conv
from mfif_stack import pixels

#: The side of a patch and the stride between patches, in pixels.
PATCH_SIZE = 16
PATCH_STRIDE = 2
#: Regions of the decision map below this fraction of the image's area are removed.
MIN_REGION_FRACTION = 0.01
#: The radius in pixels and the epsilon of the guided filter that smooths the decision map.
FILTER_RADIUS_PIXELS = 8
FILTER_EPSILON = 0.1


class CNN(nn.Module):
    """Classify each patch by which of two sources is in focus there."""

    def __init__(self, width: int = 64) -> None:
        """Build the network with `width` channels in its first layer; 64 is the published size."""
        super().__init__()
        self.branch = nn.Sequential(
            build_conv(1, width),
            nn.ReLU(),
            build_conv(width, 2 * width),
            nn.ReLU(),
            nn.MaxPool2d(PATCH_STRIDE),
            build_conv(2 * width, 4 * width),
            nn.ReLU(),
        )
        self.compare = nn.Conv2d(8 * width, 4 * width, PATCH_SIZE // PATCH_STRIDE, bias=False)
        self.classify = nn.Conv2d(4 * width, 2, 1, bias=False)

    def forward(self, sources: Tensor) -> Tensor:
        """Compare the sources.

        Args:
            sources: The luma of A and B from 0 to 1, as (batch, 2, H, W).

        Returns:
            The logits of B and of A for each patch, as (batch, 2, H/2 - 7, W/2 - 7).
        """
        features = torch.cat([self.branch(source) for source in sources.split(1, 1)], 1)
        # The last two layers have no activation between them, so they run as one much cheaper one.
        weight = torch.tensordot(self.classify.weight.flatten(1), self.compare.weight, 1)
        return F.conv2d(features, weight)


def _blend_pair(network: CNN, source_a: NDArray, source_b: NDArray) -> NDArray:
    """Blend the sources by the patches' majority decision, after guided filtering."""
    height, width = source_a.shape[:2]
    bottom_padding = max(height % PATCH_STRIDE, PATCH_SIZE - height)
    right_padding = max(width % PATCH_STRIDE, PATCH_SIZE - width)
    luma = convert_to_luma(build_input_tensor(network, source_a, source_b))
    luma = F.pad(luma, (0, right_padding, 0, bottom_padding))
    probability_a = network(luma).softmax(1)[0, 1].cpu().numpy()
    del luma

    # A pixel's score is the mean over the patches that cover it. It exceeds 0.5 if `votes` is > 0.
    overlap = PATCH_SIZE // PATCH_STRIDE
    votes = sum_windows(np.pad(probability_a - 0.5, (0, overlap - 1)), overlap, overlap - 1)
    mask_a = (votes > 0).repeat(PATCH_STRIDE, 0).repeat(PATCH_STRIDE, 1)[:height, :width]
    mask_a = remove_small_regions(mask_a, np.ceil(MIN_REGION_FRACTION * mask_a.size))
    guide = np.where(mask_a, pixels.to_grayscale(source_a), pixels.to_grayscale(source_b)) / 255
    weight_a = smooth_mask(mask_a, guide, FILTER_RADIUS_PIXELS, FILTER_EPSILON)
    return blend_sources(weight_a, source_a, source_b)


fuse = build_learned_method(CNN, _blend_pair, pairwise.fuse_by_blending)
