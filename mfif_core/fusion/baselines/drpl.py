"""DRPL (Li et al. 2020): a residual network regresses both masks, with no post-processing.

The layers are those of the authors' release (github.com/sasky1/DRPL).
"""

from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.fusion import pairwise
from mfif_core.fusion.baselines.learned import build_input_tensor, build_learned_method
from mfif_core.fusion.baselines.operations import blend_sources
from mfif_core.networks.layers import build_conv, initialize_edge_filters

#: The number of residual blocks in the release.
RESIDUAL_BLOCK_COUNT = 12


def _build_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Sequential:
    """Build a convolution, batch normalization and the release's two activations."""
    convolution = build_conv(in_channels, out_channels, kernel_size)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(), nn.SiLU())


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions with batch normalization, and an identity shortcut."""

    def __init__(self, width: int) -> None:
        """Build a block of `width` channels."""
        super().__init__()
        last_norm = nn.BatchNorm2d(width)
        nn.init.constant_(last_norm.weight, 0.1)  # a block near the identity converges faster
        self.body = nn.Sequential(
            build_conv(width, width),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            build_conv(width, width),
            last_norm,
        )

    def forward(self, features: Tensor) -> Tensor:
        """Apply the block.

        Args:
            features: (batch, width, H, W).

        Returns:
            A tensor of the same shape.
        """
        return F.relu(features + self.body(features))


class DRPL(nn.Module):
    """Regress the focus mask of each of two sources."""

    def __init__(self, width: int = 64) -> None:
        """Build the network with `width` channels in every layer; 64 is the published size."""
        super().__init__()
        self.layers = nn.Sequential(
            _build_conv_block(6, width, 9),
            _build_conv_block(width, width),
            _build_conv_block(width, width),
            *(ResidualBlock(width) for _ in range(RESIDUAL_BLOCK_COUNT)),
            _build_conv_block(width, width),
            _build_conv_block(width, width),
            build_conv(width, 2),
            nn.Sigmoid(),
        )
        initialize_edge_filters(next(self.parameters()))

    def forward(self, sources: Tensor) -> Tensor:
        """Predict the masks.

        Args:
            sources: The RGB of A and B from 0 to 1, as (batch, 6, H, W).

        Returns:
            The masks of A and of B from 0 to 1, as (batch, 2, H, W).
        """
        return self.layers(sources)


def _blend_pair(network: DRPL, source_a: NDArray, source_b: NDArray) -> NDArray:
    """Blend the sources by the mean of A's mask and the complement of B's."""
    masks = network(build_input_tensor(network, source_a, source_b))
    mask_a, mask_b = masks[0].cpu().numpy()
    return blend_sources((mask_a + 1 - mask_b) / 2, source_a, source_b)


fuse = build_learned_method(DRPL, _blend_pair, pairwise.fuse_by_blending)
