"""A stand-in for p-CNN (Tang, Xiao, Li and Wang 2018), which classifies each pixel's focus.

We found neither code nor a table of layers. The layers and constants are ours, sized to the 0.31
million parameters that the DTMNet paper lists.
"""

from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.fusion import pairwise
from mfif_core.fusion.baselines.learned import (
    build_input_tensor,
    build_learned_method,
    convert_to_luma,
)
from mfif_core.fusion.baselines.operations import remove_small_regions
from mfif_core.networks.layers import build_conv, initialize_edge_filters, upsample_bilinear

#: The side of a patch and the stride between patches, in pixels.
PATCH_SIZE = 32
PATCH_STRIDE = 8
#: The class indices. `UNKNOWN` is the label of a textureless patch.
FOCUSED, DEFOCUSED, UNKNOWN = range(3)
#: Regions of the decision map below this fraction of the image's area are removed, as in CNN.
MIN_REGION_FRACTION = 0.01


class PCNN(nn.Module):
    """Classify each patch of one source as focused, defocused or unknown."""

    def __init__(self, width: int = 64) -> None:
        """Build the network with `width` channels; 64 gives the listed parameter count."""
        super().__init__()
        self.layers = nn.Sequential()
        for in_channels in (1, width, width):
            self.layers.extend([build_conv(in_channels, width, 5), nn.ReLU(), nn.MaxPool2d(2)])
        hidden_width = width * 3 // 2
        self.layers.append(nn.Conv2d(width, hidden_width, PATCH_SIZE // PATCH_STRIDE))
        self.layers.append(nn.ReLU())
        self.layers.append(build_conv(hidden_width, 3, 1))
        initialize_edge_filters(next(self.parameters()))

    def forward(self, luma: Tensor) -> Tensor:
        """Classify the patches.

        Args:
            luma: From 0 to 1, as (batch, 1, H, W).

        Returns:
            The logits of the three classes, as (batch, 3, H/8 - 3, W/8 - 3).
        """
        return self.layers((luma - 0.5) * 16)


def _compute_decision_map(network: PCNN, source_a: NDArray, source_b: NDArray) -> NDArray:
    """Return a mask that is True where A has the higher P(focused) - P(defocused)."""
    height, width = source_a.shape[:2]
    margin = (PATCH_SIZE - PATCH_STRIDE) // 2
    padding = (margin, margin + -width % PATCH_STRIDE, margin, margin + -height % PATCH_STRIDE)
    luma = convert_to_luma(build_input_tensor(network, source_a, source_b))
    luma = F.pad(luma, padding, "replicate")
    probabilities = network(luma.swapaxes(0, 1)).softmax(1)
    score_a, score_b = probabilities[:, FOCUSED] - probabilities[:, DEFOCUSED]
    score_difference = upsample_bilinear((score_a - score_b)[None, None], PATCH_STRIDE)
    mask_a = score_difference[0, 0, :height, :width].cpu().numpy() > 0
    return remove_small_regions(mask_a, MIN_REGION_FRACTION * height * width)


fuse = build_learned_method(PCNN, _compute_decision_map, pairwise.fuse_by_selection)
