"""Layers for a focus volume, which is a tensor of shape (B, C, N, H, W)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.layers import upsample_bilinear

#: The number of axes of a focus volume. A batch of images has one fewer.
VOLUME_NDIM = 5
#: The number of grid sizes in pyramid pooling, as in the DFV authors' code.
POOLING_GRID_COUNT = 4


def flatten_frames(volume: Tensor) -> Tensor:
    """Move the frames of a volume into the batch axis, so that 2-D layers apply to them.

    Args:
        volume: (B, C, N, H, W).

    Returns:
        (B * N, C, H, W).
    """
    return volume.transpose(1, 2).flatten(0, 1)


def unflatten_frames(images: Tensor, frame_count: int) -> Tensor:
    """Invert `flatten_frames`.

    Args:
        images: (B * N, C, H, W).
        frame_count: N.

    Returns:
        (B, C, N, H, W).
    """
    return images.unflatten(0, (-1, frame_count)).transpose(1, 2)


def _apply_per_frame(layer: Callable[[Tensor], Tensor], volume: Tensor) -> Tensor:
    """Apply a 2-D `layer` to every frame of `volume`."""
    images = layer(flatten_frames(volume))
    return unflatten_frames(images, volume.shape[2])


def upsample_volume(volume: Tensor, factor: int) -> Tensor:
    """Upsample the height and width of a volume bilinearly.

    Args:
        volume: (B, C, N, H, W).
        factor: The scale factor of both sides.

    Returns:
        (B, C, N, factor * H, factor * W).
    """
    return _apply_per_frame(partial(upsample_bilinear, factor=factor), volume)


def build_conv3d_bn(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Module:
    """Build the DFV paper's 3-D convolution, followed by batch normalization.

    Args:
        in_channels: The channel count of the input.
        out_channels: The channel count of the output.
        kernel_size: The side of the cubic kernel; odd.

    Returns:
        A layer that preserves N, H and W, and has no activation.
    """
    padding = kernel_size // 2
    convolution = nn.Conv3d(in_channels, out_channels, kernel_size, padding=padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(out_channels))


class SeparableConv3d(nn.Module):
    """A 3x3 convolution within each frame, a ReLU, and a 3-tap convolution along the frames.

    It takes a third of the time of a full 3x3x3 convolution.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        """Build both convolutions, with Kaiming initialization."""
        super().__init__()
        self.within = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.along = nn.Conv2d(out_channels, out_channels, (3, 1), padding=(1, 0))
        nn.init.kaiming_normal_(self.within.weight)
        nn.init.kaiming_normal_(self.along.weight, nonlinearity="linear")

    def forward(self, volume: Tensor) -> Tensor:
        """Convolve a volume.

        Args:
            volume: (B, in_channels, N, H, W).

        Returns:
            (B, out_channels, N, H, W).
        """
        volume = _apply_per_frame(lambda images: F.relu(self.within(images)), volume)
        return self.along(volume.flatten(3)).unflatten(3, volume.shape[3:])


class PointwiseConv3d(nn.Linear):
    """A 1x1x1 convolution."""

    def forward(self, volume: Tensor) -> Tensor:
        """Mix the channels of each voxel.

        Args:
            volume: (B, in_features, N, H, W).

        Returns:
            (B, out_features, N, H, W).
        """
        if self.training:  # preserves the channels-last layout, in which training is faster
            return super().forward(volume.movedim(1, -1)).movedim(-1, 1)
        return _apply_per_frame(
            lambda images: F.conv2d(images, self.weight[..., None, None], self.bias), volume
        )


class ResidualBlock(nn.Module):
    """A residual block: ReLU(branch(x) + shortcut(x))."""

    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        """Wrap `branch`. The default `shortcut` is the identity."""
        super().__init__()
        self.branch = branch
        self.shortcut = shortcut or nn.Identity()

    def forward(self, volume: Tensor) -> Tensor:
        """Apply the block.

        Args:
            volume: (B, C, N, H, W).

        Returns:
            A volume with the channel count of the branch's output.
        """
        return F.relu(self.branch(volume) + self.shortcut(volume))


class PyramidPooling(nn.Module):
    """The DFV paper's pyramid pooling, for images or volumes: ReLU((x + mean of branches) / 2).

    Each branch average-pools to a grid. The grids have from one cell to half as many cells per side
    as the input's shortest side has samples.
    """

    def __init__(self, build_branch: Callable[[], nn.Module]) -> None:
        """Call `build_branch` once for each grid. A branch must preserve the channel count."""
        super().__init__()
        self.branches = nn.ModuleList(build_branch() for _ in range(POOLING_GRID_COUNT))

    def forward(self, features: Tensor) -> Tensor:
        """Add context from large regions.

        Args:
            features: (B, C, H, W) or (B, C, N, H, W).

        Returns:
            A tensor of the same shape.
        """
        sides = features.shape[2:]
        is_volume = features.ndim == VOLUME_NDIM
        average_pool = F.avg_pool3d if is_volume else F.avg_pool2d
        mode = "trilinear" if is_volume else "bilinear"
        max_cell_count = max(min(sides) // 2, 1)
        cell_counts = torch.linspace(1, max_cell_count, POOLING_GRID_COUNT).int().tolist()
        total = features
        for branch, cell_count in zip(self.branches, cell_counts, strict=True):
            cell_size = [side // cell_count for side in sides]
            pooled = branch(average_pool(features, cell_size))
            total = total + F.interpolate(pooled, sides, mode=mode) / POOLING_GRID_COUNT
        return F.relu(total / 2)


class FrameMaxContext(nn.Module):
    """BandNet's replacement for `PyramidPooling`: add the maximum over the frames to each frame."""

    def __init__(self, channel_count: int) -> None:
        """Build the 3x3 convolution that is applied to the maximum."""
        super().__init__()
        self.mix = nn.Conv2d(channel_count, channel_count, 3, padding=1)

    def forward(self, volume: Tensor) -> Tensor:
        """Add context from all frames.

        Args:
            volume: (B, C, N, H, W).

        Returns:
            A volume of the same shape.
        """
        context = self.mix(volume.max(2).values)
        return F.relu(volume + context[:, :, None])
