"""The encoder of FV and DFV: ResNet-18 (He et al. 2016), pyramid pooling and a top-down path."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.layers import build_conv
from mfif_core.networks.volumes import PyramidPooling, flatten_frames, unflatten_frames

#: The mean and standard deviation of ImageNet's RGB values from 0 to 1, which normalize the input.
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
#: The channel counts of ResNet-18's stages, at 1/4, 1/8, 1/16 and 1/32 size.
STAGE_WIDTHS = (64, 128, 256, 512)


def _build_conv_bn(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1
) -> tuple[nn.Module, nn.Module]:
    """Build a convolution without bias, and its batch normalization."""
    convolution = build_conv(in_channels, out_channels, kernel_size, stride, bias=False)
    return convolution, nn.BatchNorm2d(out_channels)


def _build_conv_bn_relu(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    """Build the layer that the DFV authors use for everything that they add to ResNet-18."""
    return nn.Sequential(*_build_conv_bn(in_channels, out_channels, kernel_size), nn.LeakyReLU(0.1))


class BasicBlock(nn.Module):
    """ResNet's basic block, with the attribute names under which its weights are published."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        """Build a block that halves height and width if it doubles the channel count."""
        super().__init__()
        stride = out_channels // in_channels
        self.conv1, self.bn1 = _build_conv_bn(in_channels, out_channels, 3, stride)
        self.conv2, self.bn2 = _build_conv_bn(out_channels, out_channels, 3)
        shortcut = _build_conv_bn(in_channels, out_channels, 1, 2) if stride > 1 else ()
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        """Apply the block.

        Args:
            features: (B, in_channels, H, W).

        Returns:
            (B, out_channels, H, W), or half that height and width.
        """
        residual = F.relu(self.bn1(self.conv1(features)))
        residual = self.conv2(residual)
        residual = self.bn2(residual)
        return F.relu(residual + self.downsample(features))


class ResNet18(nn.Module):
    """ResNet-18 without its classifier."""

    def __init__(self, stage_widths: Sequence[int]) -> None:
        """Build the stem and the stages `layer1` to `layer4`, with `stage_widths` channels."""
        super().__init__()
        self.conv1, self.bn1 = _build_conv_bn(3, stage_widths[0], 7, 2)
        in_channels = stage_widths[0]
        for index, width in enumerate(stage_widths):
            stage = nn.Sequential(BasicBlock(in_channels, width), BasicBlock(width, width))
            self.add_module(f"layer{index + 1}", stage)
            in_channels = width

    def forward(self, images: Tensor) -> list[Tensor]:
        """Extract features.

        Args:
            images: Normalized RGB, as (B, 3, H, W).

        Returns:
            The output of each stage, from 1/4 to 1/32 size.
        """
        features = F.relu(self.bn1(self.conv1(images)))
        features = F.max_pool2d(features, 3, 2, 1)
        stage_outputs = []
        for index in range(len(STAGE_WIDTHS)):
            features = self.get_submodule(f"layer{index + 1}")(features)
            stage_outputs.append(features)
        return stage_outputs


class ResNetEncoder(nn.Module):
    """Encode each frame separately, and stack the features into the poster's focus volumes."""

    def __init__(self, widths: Sequence[int], divisor: int) -> None:
        """Build the encoder for volumes of `widths` channels. `divisor` narrows ResNet-18."""
        super().__init__()
        stage_widths = [width // divisor for width in STAGE_WIDTHS]
        *finer_widths, coarsest_width = stage_widths
        self.resnet = ResNet18(stage_widths)
        self.pyramid = PyramidPooling(
            lambda: _build_conv_bn_relu(coarsest_width, coarsest_width, 1)
        )
        self.up = nn.ModuleList(_build_conv_bn_relu(2 * width, width, 3) for width in finer_widths)
        self.join = nn.ModuleList(
            _build_conv_bn_relu(2 * width, width, 3) for width in finer_widths
        )
        self.project = nn.ModuleList(
            _build_conv_bn_relu(stage_width, width, 1)
            for stage_width, width in zip(stage_widths, widths, strict=True)
        )

    def forward(self, frames: Tensor) -> list[Tensor]:
        """Build the focus volumes.

        Args:
            frames: RGB from 0 to 1, as (B, 3, N, H, W).

        Returns:
            A volume for each of `widths`, from (B, widths[0], N, H/4, W/4) to 1/32 size.
        """
        frame_count = frames.shape[2]
        mean = frames.new_tensor(IMAGENET_MEAN)[:, None, None]
        std = frames.new_tensor(IMAGENET_STD)[:, None, None]
        maps = self.resnet((flatten_frames(frames) - mean) / std)
        maps[-1] = self.pyramid(maps[-1])
        for index in reversed(range(len(self.up))):
            from_coarser = self.up[index](F.interpolate(maps[index + 1], scale_factor=2))
            maps[index] = self.join[index](torch.cat([from_coarser, maps[index]], 1))
        return [
            unflatten_frames(project(features), frame_count)
            for project, features in zip(self.project, maps, strict=True)
        ]
