"""DTMStack, and its first two stages: score each frame alone, then merge it into the running best.

In the forward passes, x2, x4, x8 and x16 are the features at 1/2, 1/4, 1/8 and 1/16 size.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core import dtm
from mfif_core.networks.layers import upsample_bilinear
from mfif_core.networks.repaint import Repaint

#: The largest order of the Tchebichef kernels, as in the DTMNet paper. It gives 21 kernels.
KERNEL_ORDER = 5
#: Their side in pixels: the smallest that holds that order. It is centred on a 2x2 cell.
KERNEL_SIZE = 6
#: A gain for the kernels of each order, since photographs have less energy at higher orders.
ORDER_GAINS = (0.1, 0.8, 1.6, 2.5, 3.5, 4.5)
#: The channel count of the features that describe a frame at quarter size.
CONTEXT_CHANNEL_COUNT = 8
#: A frame is scaled to this mean intensity before its square root is taken.
NORMALIZED_MEAN = 2.5
#: The weight of the neighbours' votes in training and in inference. At the training weight they
#: erase thin structures in the validation scenes.
TRAINING_VOTE_GAIN = 2
VOTE_GAIN = 1.5
#: In inference the votes are clamped to this magnitude, in logits. Without the limit, textureless
#: regions of a real stack were assigned to a blurred frame.
VOTE_LIMIT = 4
#: A `MatrixConv` with this kernel size also has this stride.
DOWNSAMPLING_KERNEL_SIZE = 2


class MatrixConv(nn.Module):
    """A convolution whose weight is stored as a matrix, with one row per output channel.

    Attributes:
        weight_shape: The shape of the weight as `F.conv2d` takes it.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        dilation: int = 1,
        *,
        bias: bool = True,
    ) -> None:
        """Build a layer that halves height and width if `kernel_size` is 2, and else keeps them."""
        super().__init__()
        self.weight_shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.stride = kernel_size if kernel_size == DOWNSAMPLING_KERNEL_SIZE else 1
        self.padding = (kernel_size - 1) // 2 * dilation
        self.dilation = dilation
        fan_in = in_channels * kernel_size * kernel_size
        self.weight = nn.Parameter(torch.randn(out_channels, fan_in) * fan_in**-0.5)
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def forward(self, features: Tensor) -> Tensor:
        """Convolve feature maps.

        Args:
            features: (B, in_channels, H, W).

        Returns:
            (B, out_channels, H / stride, W / stride).
        """
        if self.training and self.weight_shape[-1] == 1:
            # This preserves the channels-last layout, in which training is faster.
            channels_last = features.permute(0, 2, 3, 1)
            return F.linear(channels_last, self.weight, self.bias).permute(0, 3, 1, 2)
        weight = self.weight.view(self.weight_shape)
        return F.conv2d(features, weight, self.bias, self.stride, self.padding, self.dilation)


def _build_separable_conv(in_channels: int, out_channels: int) -> nn.Module:
    """Build a depthwise 3x3 and a pointwise convolution: a quarter of a full one's time."""
    depthwise = nn.Conv2d(in_channels, in_channels, 3, padding=1, groups=in_channels, bias=False)
    depthwise.weight.data *= 0.7
    depthwise.weight.data[..., 1, 1] += 0.7  # starts near the identity
    return nn.Sequential(depthwise, MatrixConv(in_channels, out_channels, 1))


class Score(nn.Module):
    """A U-shaped network on Tchebichef moments that scores the focus of one frame."""

    kernels: Tensor

    def __init__(self) -> None:
        """Build the fixed kernels (Eq. 10 of the DTMNet paper) and the learned layers."""
        super().__init__()
        kernels = torch.tensor(dtm.build_kernels(KERNEL_ORDER, KERNEL_SIZE), dtype=torch.float32)
        orders = [i + j for i, j in dtm.list_kernel_orders(KERNEL_ORDER)]
        kernels *= torch.tensor(ORDER_GAINS)[orders, None, None]
        self.register_buffer("kernels", kernels.flatten(1), persistent=False)
        self.mix = MatrixConv(len(kernels), 16, 1)
        self.hues = MatrixConv(2, 8, 3, bias=False)
        self.down4 = MatrixConv(24, 24, 2)
        self.down8 = MatrixConv(32, 32, 2)
        self.down16 = MatrixConv(32, 40, 2)
        self.at8 = MatrixConv(32, 32, 3)
        self.at16 = nn.ModuleList([MatrixConv(40, 40, 3), MatrixConv(40, 40, 3, dilation=2)])
        self.up8 = MatrixConv(40, 32, 1)
        self.up4 = MatrixConv(32, 16, 1)
        self.up2 = MatrixConv(16, 8, 1)
        self.at4 = nn.ModuleList([_build_separable_conv(24, 32), _build_separable_conv(32, 16)])
        self.at2 = MatrixConv(24, 8, 1)
        self.score = MatrixConv(8, 1, 1)
        self.context = MatrixConv(16, CONTEXT_CHANNEL_COUNT, 1)

    def forward(self, gray: Tensor, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Score one frame, whose sides H and W are multiples of 16.

        Args:
            gray: Its luma on any scale, with a margin of 2 pixels, as (B, 1, H + 4, W + 4).
            rgb: Its colours at half size on that scale, as (B, 3, H/2 + 2, W/2 + 2).

        Returns:
            The focus score, as (B, 1, H/2, W/2), and the context, as (B, 8, H/4, W/4).
        """
        # Like Eq. 9, scaling by the mean makes the score independent of the exposure.
        mean_intensity = gray.mean((2, 3), keepdim=True)
        scale = NORMALIZED_MEAN / mean_intensity.clamp(min=1e-20)
        # The offset is 0.5, except that it maps a black frame to the same value as any uniform one.
        offset = NORMALIZED_MEAN + 0.5 - mean_intensity * scale
        gray = torch.sqrt(gray * scale + offset)

        # DTMConv (Eq. 10) and the 1x1 convolution after it are linear, so they run as one.
        weight = (self.mix.weight @ self.kernels).view(-1, 1, KERNEL_SIZE, KERNEL_SIZE)
        if self.training:  # the same sums, in a layout in which torch trains twice as fast
            cells = F.pixel_unshuffle(gray, 2).contiguous(memory_format=torch.channels_last)
            x2 = F.relu(F.conv2d(cells, F.pixel_unshuffle(weight, 2), self.mix.bias))
        else:
            x2 = F.relu(F.conv2d(gray, weight, self.mix.bias, stride=2))

        # An edge between two colours may have no contrast in luma. These filters sum to zero over
        # R, G and B, so they respond only to chroma.
        weight = self.hues.weight.view(self.hues.weight_shape)
        weight = torch.cat([weight, -weight.sum(1, keepdim=True)], 1)
        rgb = torch.sqrt(rgb * scale + offset)
        x2 = torch.cat([x2, F.relu(F.conv2d(rgb, 2 * weight))], 1)

        x4 = F.relu(self.down4(x2))
        x4 = F.relu(self.at4[0](x4))
        x8 = F.relu(self.down8(x4))
        x16 = F.relu(self.down16(x8))
        for layer in self.at16:
            x16 = F.relu(layer(x16) + x16)
        x8 = F.relu(self.at8(x8) + upsample_bilinear(self.up8(x16), 2))
        x4 = F.relu(self.at4[1](x4) + upsample_bilinear(self.up4(x8), 2))
        x2 = F.relu(self.at2(x2) + upsample_bilinear(self.up2(x4), 2))
        return self.score(x2), self.context(x4)


class Merge(nn.Module):
    """Decide where a new frame is sharper than the running best, and update that best.

    It replaces the paper's CRF: learned votes of the neighbours are added to each pixel's own score
    difference. Its inputs are differences and it has no biases, so swapping the two frames negates
    every vote.
    """

    def __init__(self) -> None:
        """Build the layers, none of which has a bias."""
        super().__init__()
        build_layer = partial(MatrixConv, bias=False)
        self.down4 = build_layer(1, 8, 2)
        self.context = build_layer(CONTEXT_CHANNEL_COUNT, 8, 1)
        self.down8 = build_layer(8, 16, 2)
        self.down16 = build_layer(16, 16, 2)
        self.at16 = nn.ModuleList([build_layer(16, 16, 3, dilation) for dilation in (1, 2, 4)])
        self.up8 = build_layer(16, 16, 1)
        self.at8 = build_layer(16, 16, 3)
        self.up4 = build_layer(16, 8, 1)
        self.at4 = build_layer(8, 8, 3)
        self.votes = build_layer(8, 1, 3)

    def forward(
        self,
        best_score: Tensor,
        best_context: Tensor,
        new_score: Tensor,
        new_context: Tensor,
        valid_mask: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Merge one frame.

        Args:
            best_score: The running maximum of the focus scores, as (B, 1, H/2, W/2).
            best_context: The context of the frames selected so far, as (B, 8, H/4, W/4).
            new_score: The new frame's focus score, from `Score`.
            new_context: The new frame's context, from `Score`.
            valid_mask: 1 where the new frame covers the image and else 0, as (B, 1, H/2, W/2).

        Returns:
            The logit of selecting the new frame, as (B, 1, H/2, W/2), and the updated
            `best_score` and `best_context`.
        """
        score_difference = (new_score - best_score) * valid_mask
        x4 = torch.tanh(self.down4(score_difference) + self.context(new_context - best_context))
        x8 = torch.tanh(self.down8(x4))
        x16 = torch.tanh(self.down16(x8))
        for layer in self.at16:
            x16 = x16 + torch.tanh(layer(x16))
        x8 = torch.tanh(self.at8(x8) + upsample_bilinear(self.up8(x16), 2))
        x4 = torch.tanh(self.at4(x4) + upsample_bilinear(self.up4(x8), 2))

        # Depthwise and then summed: a convolution with one output takes as long as one with eight.
        gain = TRAINING_VOTE_GAIN if self.training else VOTE_GAIN
        weight = self.votes.weight.view(-1, 1, 3, 3) * gain
        votes = F.conv2d(x4, weight, padding=1, groups=len(weight)).sum(1, keepdim=True)
        if not self.training:
            votes = votes.clamp(-VOTE_LIMIT, VOTE_LIMIT)
        logit = (score_difference + upsample_bilinear(votes, 2)) * valid_mask

        selected_fraction = F.avg_pool2d((logit > 0).to(new_score.dtype), 2)
        # The best score never decreases, so it cannot drift over a long run of similar frames.
        next_score = best_score + F.relu(score_difference)
        next_context = best_context + selected_fraction * (new_context - best_context)
        return logit, next_score, next_context


class DTMStack(nn.Module):
    """The container in which the stages are trained and stored. It has no forward pass."""

    def __init__(self, repainting: bool = False, detailed: bool = False) -> None:
        """Build the stages.

        Args:
            repainting: Include `Repaint`. Weights from before version 0.4 do not.
            detailed: As in `Repaint`.
        """
        super().__init__()
        self.score = Score()
        self.merge = Merge()
        self.repaint = Repaint(detailed) if repainting else None
