"""FV and DFV (Yang, Huang and Zhou, CVPR 2022): a focus volume, a 3-D decoder, and regression.

The poster does not number its equations, so they are cited by the heading above them. The layer
sizes are those of the authors' code (github.com/fuy34/DFV).
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.resnet import ResNetEncoder
from mfif_core.networks.volumes import (
    PyramidPooling,
    ResidualBlock,
    build_conv3d_bn,
    upsample_volume,
)

#: The channel counts of the focus volumes at 1/4, 1/8, 1/16 and 1/32 size.
VOLUME_WIDTHS = (16, 32, 64, 128)
#: The channel counts of the decoder's levels at those sizes.
DECODER_WIDTHS = (32, 32, 64, 128)
#: The index of the finest decoder level that ends with pyramid pooling.
FIRST_POOLING_LEVEL = 2


def differentiate_volume(volume: Tensor) -> Tensor:
    """Compute the poster's differential focus volume: V_i - V_(i+1) for i < N, and V_N unchanged.

    Args:
        volume: The features V_i of each frame, as (B, C, N, H, W).

    Returns:
        A volume of the same shape.
    """
    differences = volume[:, :, :-1] - volume[:, :, 1:]
    return torch.cat([differences, volume[:, :, -1:]], 2)


def compute_focus_probability(scores: Tensor, size: torch.Size) -> Tensor:
    """Upsample one level's focus scores, and take their softmax over the frames.

    Args:
        scores: (B, N, h, w), at any size.
        size: (H, W).

    Returns:
        The probability p_i that frame i is the best focused, as (B, N, H, W).
    """
    scores = F.interpolate(scores, size, mode="bilinear")
    # The softmax is written out because ONNX Runtime's own operator is slower.
    odds = torch.exp(scores - scores.detach().amax(1, keepdim=True))
    return odds / odds.sum(1, keepdim=True)


def regress_depth(probability: Tensor, focus: Tensor) -> tuple[Tensor, Tensor]:
    """Apply the poster's two equations under "Depth Regression and Uncertainty Estimation".

    Args:
        probability: p_i, as (B, N, H, W).
        focus: The focus distances l_i, as (B, N, 1, 1) or (B, N, H, W).

    Returns:
        The depth d = sum(p_i l_i) and the uncertainty sqrt(sum(p_i (l_i - d)^2)), each (B, H, W).
        As in the authors' code, the uncertainty has no gradient.
    """
    depth = (probability * focus).sum(1, keepdim=True)
    variance = (probability.detach() * (focus - depth.detach()) ** 2).sum(1)
    return depth[:, 0], variance.sqrt()


def _build_residual_block(in_channels: int, out_channels: int) -> ResidualBlock:
    """Build two 3x3x3 convolutions, with a projection shortcut if the channel count changes."""
    branch = nn.Sequential(
        build_conv3d_bn(in_channels, out_channels),
        nn.ReLU(),
        build_conv3d_bn(out_channels, out_channels),
    )
    if in_channels == out_channels:
        return ResidualBlock(branch)
    return ResidualBlock(branch, build_conv3d_bn(in_channels, out_channels, 1))


class DecoderLevel(nn.Module):
    """One level of the 3-D decoder.

    Attributes:
        blocks: Two residual blocks, and optionally pyramid pooling.
        head: Maps the output of `blocks` to one focus score per voxel.
        down: Maps the upsampled output of `blocks` to the next finer level. The finest has none.
    """

    def __init__(
        self, in_channels: int, width: int, finer_channels: int, *, has_pooling: bool
    ) -> None:
        """Build a level of `width` channels. `finer_channels` is 0 for the finest level."""
        super().__init__()
        channel_pairs = pairwise((in_channels, width, width))
        blocks: list[nn.Module] = [_build_residual_block(*pair) for pair in channel_pairs]
        if has_pooling:
            blocks.append(PyramidPooling(lambda: build_conv3d_bn(width, width, 1)))
        self.head = nn.Sequential(
            build_conv3d_bn(width, width), nn.ReLU(), nn.Conv3d(width, 1, 3, padding=1)
        )
        self.blocks = nn.Sequential(*blocks)
        if finer_channels:
            self.down = build_conv3d_bn(width, finer_channels)

    def upsample_features(self, features: Tensor) -> Tensor:
        """Convert the output of `blocks` to an input of the next finer level.

        Args:
            features: (B, width, N, h, w).

        Returns:
            (B, finer_channels, N, 2 * h, 2 * w).
        """
        return F.relu(self.down(upsample_volume(features, 2)))


class FV(nn.Module):
    """The focus volume network, for any number of frames whose sides are multiples of 32.

    Attributes:
        is_differential: Whether the decoder receives `differentiate_volume` of each volume.
    """

    is_differential = False

    def __init__(self, divisor: int = 1) -> None:
        """Build the network with the paper's channel counts, divided by `divisor`."""
        super().__init__()
        volume_widths = tuple(width // divisor for width in VOLUME_WIDTHS)
        finer_widths = (0, *volume_widths[:-1])
        self.encoder = ResNetEncoder(volume_widths, divisor)
        self.levels = nn.ModuleList()
        for index, volume_width in enumerate(volume_widths):
            is_coarsest = index == len(volume_widths) - 1
            level = DecoderLevel(
                in_channels=volume_width if is_coarsest else 2 * volume_width,
                width=DECODER_WIDTHS[index] // divisor,
                finer_channels=finer_widths[index],
                has_pooling=index >= FIRST_POOLING_LEVEL,
            )
            self.levels.append(level)

    def compute_scores(
        self, frames: Tensor, spacing_features: Tensor | None
    ) -> tuple[list[Tensor], Tensor]:
        """Encode the frames into four focus volumes, and decode them from coarse to fine.

        Args:
            frames: RGB from 0 to 1, in order of focus, as (B, 3, N, H, W).
            spacing_features: Ignored. `BandNet` has the same signature, and uses them.

        Returns:
            The focus scores, and the finest level's features as (B, C, N, H/4, W/4). The first
            scores are (B, N, H/4, W/4). In training, those at 1/8, 1/16 and 1/32 size follow.
        """
        volumes = self.encoder(frames)
        scores: list[Tensor] = []
        from_coarser: list[Tensor] = []
        for index in reversed(range(len(volumes))):
            level = self.levels[index]
            assert isinstance(level, DecoderLevel)
            volume = volumes[index]
            if self.is_differential:
                volume = differentiate_volume(volume)
            features = level.blocks(torch.cat([volume, *from_coarser], 1))
            if index > 0:
                from_coarser = [level.upsample_features(features)]
            if self.training or index == 0:
                scores.append(level.head(features))
        return [level_scores[:, 0] for level_scores in reversed(scores)], features

    def forward(
        self, frames: Tensor, spacing_features: Tensor | None, focus: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Estimate depth from the finest level's scores.

        Args:
            frames: RGB from 0 to 1, in order of focus, as (B, 3, N, H, W).
            spacing_features: Ignored. `BandNet` has the same signature, and uses them.
            focus: The focus distances, as (B, N, 1, 1) or (B, N, H, W).

        Returns:
            The depth and the paper's uncertainty, each (B, H, W) in the unit of `focus`.
        """
        scores = self.compute_scores(frames, spacing_features)[0]
        probability = compute_focus_probability(scores[0], frames.shape[3:])
        return regress_depth(probability, focus)


class DFV(FV):
    """The differential focus volume network: `FV`, with each volume differentiated."""

    is_differential = True
