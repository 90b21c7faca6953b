"""2-D operations that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def build_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, bias: bool = True
) -> nn.Conv2d:
    """Build a zero-padded convolution that preserves height and width at a stride of 1.

    Args:
        in_channels: The channel count of the input.
        out_channels: The channel count of the output.
        kernel_size: The side of the square kernel; odd.
        stride: The factor by which height and width are reduced.
        bias: Whether the layer has a bias.

    Returns:
        The layer, with torch's default initialization.
    """
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=bias)


def upsample_bilinear(maps: Tensor, factor: int) -> Tensor:
    """Upsample feature maps by bilinear interpolation.

    Args:
        maps: (B, C, H, W).
        factor: The scale factor of both sides.

    Returns:
        (B, C, factor * H, factor * W).
    """
    return F.interpolate(maps, scale_factor=factor, mode="bilinear")


@torch.no_grad()
def initialize_edge_filters(weight: Tensor) -> None:
    """Turn a first layer's random kernels into narrow, zero-sum kernels, in place.

    Such kernels do not respond to brightness, so training detects faint detail in fewer steps.

    Args:
        weight: (output channels, input channels, kernel size, kernel size), with an odd size.
    """
    kernel_size = weight.shape[-1]
    center = kernel_size // 2
    window = torch.hann_window(kernel_size + 2, periodic=False)[1:-1] ** 4
    weight *= torch.outer(window, window)
    weight[..., center, center] -= weight.sum((2, 3))
