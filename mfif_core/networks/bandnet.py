"""BandNet, this project's compact network for depth from focus.

It keeps the focus volume, its difference and the regression of the DFV poster (`dfv.py`). It has an
encoder of band energies and separable convolutions, takes the spacing of the frames as an input,
computes its finest scores at half size, and can end with a `Refinement`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.dfv import compute_focus_probability, differentiate_volume, regress_depth
from mfif_core.networks.energy import FINE_GROUP_COUNT, EnergyEncoder
from mfif_core.networks.refinement import Refinement
from mfif_core.networks.volumes import (
    FrameMaxContext,
    PointwiseConv3d,
    ResidualBlock,
    SeparableConv3d,
    upsample_volume,
)

#: The values per frame that `mfif_core.depth.distances.compute_spacing_features` returns.
SPACING_FEATURE_COUNT = 6
#: The channel count of the features at half size.
FINE_WIDTH = 2 * FINE_GROUP_COUNT


class SeparableDecoderLevel(nn.Module):
    """One level of BandNet's decoder.

    Attributes:
        blocks: A residual block, and optionally `FrameMaxContext` and a second block.
        head: Maps the output of `blocks` to one focus score per voxel.
        down: Maps the output of `blocks` to the channel count of the next finer level.
    """

    def __init__(
        self, in_channels: int, width: int, finer_channels: int, *, has_context: bool
    ) -> None:
        """Build a level of `width` channels."""
        super().__init__()
        blocks = [
            PointwiseConv3d(in_channels, width),
            nn.ReLU(),
            ResidualBlock(SeparableConv3d(width, width)),
        ]
        # Built even if unused: their random draws precede those of the later layers, so omitting
        # them would change the initial weights of every stored training.
        context_blocks = [FrameMaxContext(width), ResidualBlock(SeparableConv3d(width, width))]
        if has_context:
            blocks += context_blocks
        self.head = PointwiseConv3d(width, 1)
        self.blocks = nn.Sequential(*blocks)
        self.down = PointwiseConv3d(width, finer_channels)

    def upsample_features(self, features: Tensor) -> Tensor:
        """Convert the output of `blocks` to an input of the next finer level.

        Args:
            features: (B, width, N, h, w).

        Returns:
            (B, finer_channels, N, 2 * h, 2 * w).
        """
        return upsample_volume(self.down(features), 2)


def _compute_focus_gaps(focus: Tensor) -> Tensor:
    """Return the mean of each frame's gaps in `focus` to its two neighbours, as (B, N, 1, 1)."""
    mean_focus = focus.mean((2, 3), keepdim=True)
    gaps = mean_focus[:, 1:] - mean_focus[:, :-1]
    gaps_to_previous = torch.cat([gaps[:, :1], gaps], 1)
    gaps_to_next = torch.cat([gaps, gaps[:, -1:]], 1)
    return (gaps_to_previous + gaps_to_next) / 2


class BandNet(nn.Module):
    """The default depth network, for any number of frames whose sides are multiples of 32.

    Its weights are stored under the architecture "dfv" or "fv", with the setting `widths`: see
    `storage.build_network`.
    """

    def __init__(
        self, widths: Sequence[int], *, refined: bool = False, is_differential: bool = True
    ) -> None:
        """Build the network.

        Args:
            widths: The channel counts at 1/4, 1/8, 1/16 and 1/32 size.
            refined: End with a `Refinement`, which also estimates the error.
            is_differential: Decode `differentiate_volume` of each volume, as DFV does.
        """
        super().__init__()
        self.is_differential = is_differential
        finer_widths = (FINE_WIDTH, *widths[:-1])
        self.encoder = EnergyEncoder(widths)
        self.levels = nn.ModuleList()
        for index, width in enumerate(widths):
            is_coarsest = index == len(widths) - 1
            in_channels = width if is_coarsest else 2 * width
            self.levels.append(
                SeparableDecoderLevel(
                    in_channels, width, finer_widths[index], has_context=index > 0
                )
            )
        self.spacing = nn.ModuleList(nn.Linear(SPACING_FEATURE_COUNT, width) for width in widths)
        self.detail = SeparableConv3d(FINE_GROUP_COUNT, FINE_WIDTH)
        self.edges = PointwiseConv3d(FINE_WIDTH, 1)
        self.refinement = Refinement(widths[0]) if refined else None

    def compute_scores(
        self, frames: Tensor, spacing_features: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """Encode the frames into focus volumes, and decode them from coarse to fine.

        Args:
            frames: Non-negative RGB on any scale, in order of focus, as (B, 3, N, H, W).
            spacing_features: (B, N, `SPACING_FEATURE_COUNT`).

        Returns:
            The focus scores, and the finest level's features as (B, C, N, H/4, W/4). The first
            scores are (B, N, H/2, W/2). In training, those at 1/8, 1/16 and 1/32 size follow.
        """
        half_size_volume, *volumes = self.encoder(frames)
        scores: list[Tensor] = []
        from_coarser: list[Tensor] = []
        for index in reversed(range(len(volumes))):
            level = self.levels[index]
            assert isinstance(level, SeparableDecoderLevel)
            volume = volumes[index]
            if self.is_differential:
                volume = differentiate_volume(volume)
            spacing_bias = self.spacing[index](spacing_features).mT  # (B, C, N)
            volume = volume + spacing_bias[..., None, None]
            features = level.blocks(torch.cat([volume, *from_coarser], 1))
            from_coarser = [level.upsample_features(features)]
            if self.training or index == 0:
                scores.append(level.head(features))
        scores[-1] = upsample_volume(scores[-1], 2)
        half_size_features = F.relu(self.detail(half_size_volume) + from_coarser[0])
        scores[-1] = scores[-1] + self.edges(half_size_features)
        return [level_scores[:, 0] for level_scores in reversed(scores)], features

    def estimate_depth(
        self, frames: Tensor, focus: Tensor, scores: Tensor, features: Tensor
    ) -> tuple[Tensor, ...]:
        """Regress depth from the result of `compute_scores`, and refine it.

        Args:
            frames: As in `compute_scores`.
            focus: The focus distances, as (B, N, 1, 1) or (B, N, H, W).
            scores: The finest focus scores.
            features: The finest level's features.

        Returns:
            The depth, the DFV paper's uncertainty and, if `refined`, the expected error as a
            standard deviation. Each is (B, H, W), in the unit of `focus`.
        """
        probability = compute_focus_probability(scores, frames.shape[3:])
        depth, spread = regress_depth(probability, focus)
        if self.refinement is None:
            return depth, spread
        gaps = _compute_focus_gaps(focus)
        probability = probability.detach()
        maps = torch.stack([depth, spread, (probability * gaps).sum(1)], 1)
        depth, error = self.refinement(frames, probability, features, maps)
        return depth, spread, error

    def forward(
        self, frames: Tensor, spacing_features: Tensor, focus: Tensor
    ) -> tuple[Tensor, ...]:
        """Estimate depth.

        Args:
            frames: As in `compute_scores`.
            spacing_features: As in `compute_scores`.
            focus: As in `estimate_depth`.

        Returns:
            The result of `estimate_depth`.
        """
        scores, features = self.compute_scores(frames, spacing_features)
        return self.estimate_depth(frames, focus, scores[0], features)
