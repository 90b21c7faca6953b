"""MMF-Net (Ma et al. 2020): one network blends the sources, and a second corrects the boundaries.

The layers are those of the authors' release
(github.com/xytmhy/MMF-Net-Multi-Focus-Image-Fusion).
"""

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mfif_core.fusion import pairwise
from mfif_core.fusion.baselines.learned import build_input_tensor, build_learned_method
from mfif_core.networks.layers import build_conv

#: The first blocks of a stage add their residual unscaled, and later ones multiply it by the scale.
UNSCALED_BLOCK_COUNT = 4
RESIDUAL_SCALE = 0.1


class ResidualBlock(nn.Module):
    """The block x + scale * conv(ReLU(conv(x)))."""

    def __init__(self, width: int, scale: float) -> None:
        """Build a block of `width` channels."""
        super().__init__()
        self.scale = scale
        self.body = nn.Sequential(build_conv(width, width), nn.ReLU(), build_conv(width, width))

    def forward(self, features: Tensor) -> Tensor:
        """Apply the block.

        Args:
            features: (batch, width, H, W).

        Returns:
            A tensor of the same shape.
        """
        return features + self.scale * self.body(features)


def _build_stage(
    in_channels: int, width: int, block_count: int, out_channels: int
) -> nn.Sequential:
    """Build a convolution, `block_count` residual blocks and two more convolutions."""
    stage = nn.Sequential(build_conv(in_channels, width))
    for index in range(block_count):
        scale = 1 if index < UNSCALED_BLOCK_COUNT else RESIDUAL_SCALE
        stage.append(ResidualBlock(width, scale))
    stage.append(build_conv(width, width))
    stage.append(build_conv(width, out_channels))
    return stage


class MMFNet(nn.Module):
    """Predict a guidance map G and a correction R, and fuse two sources with them."""

    def __init__(self, width: int = 64, second_width: int = 128) -> None:
        """Build the two stages with these channel counts. The defaults are the published size."""
        super().__init__()
        self.guide = _build_stage(6, width, block_count=4, out_channels=1)
        self.correct = _build_stage(7, second_width, block_count=16, out_channels=3)

    def forward(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Compute G A + (1 - G) B + (1 - |2 G - 1|) R.

        Args:
            sources: The RGB of A and B from 0 to 1, as (batch, 6, H, W).

        Returns:
            The unclipped fused image, as (batch, 3, H, W), and G, as (batch, 1, H, W).
        """
        source_a, source_b = sources.split(3, 1)
        guidance = self.guide(sources)
        correction = self.correct(torch.cat([sources, guidance], 1))
        boundary = 1 - (2 * guidance - 1).abs()
        return guidance * source_a + (1 - guidance) * source_b + boundary * correction, guidance


def _blend_pair(network: MMFNet, source_a: NDArray, source_b: NDArray) -> NDArray:
    """Return the network's fused image, clipped and on the scale of the sources."""
    fused, _ = network(build_input_tensor(network, source_a, source_b))
    image = fused[0].permute(1, 2, 0).clip(0, 1)
    return 255 * image.cpu().numpy()


fuse = build_learned_method(MMFNet, _blend_pair, pairwise.fuse_by_blending)
