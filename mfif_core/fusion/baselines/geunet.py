"""GEU-Net (Xiao, Xu, Bi and Li 2020): a U-Net with global context and gated skips, then a CRF.

The layers and constants are those of the release at github.com/xudif/GEU-Net.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core import crf
from mfif_core.fusion import pairwise
from mfif_core.fusion.baselines.learned import (
    build_input_tensor,
    build_learned_method,
    convert_to_luma,
)
from mfif_core.networks.layers import build_conv

#: A source is padded to this side, in pixels. That leaves the five pixels at 1/16 size that the two
#: unpadded convolutions need.
MIN_SIDE_PIXELS = 80
#: The mean and standard deviation that normalize luma from 0 to 1.
LUMA_MEAN = 0.44
LUMA_STD = 0.26
#: The channel count of the bottleneck in `GlobalContext`.
CONTEXT_WIDTH = 16
#: The CRF receives hard labels with these log-odds, for a confidence of 90 %.
LABEL_LOG_ODDS = np.log(0.9 / 0.1)
CRF_KERNELS = crf.KernelParameters(
    spatial_sigma=5, spatial_weight=5, bilateral_sigma=110, color_sigma=13, bilateral_weight=6
)


def _append_batch_norm(convolution: nn.Conv2d, *later_layers: nn.Module) -> nn.Sequential:
    """Chain `convolution`, a batch normalization and `later_layers`."""
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), *later_layers)


def _build_double_conv(in_channels: int, width: int, stride: int = 1) -> nn.Sequential:
    """Build two 3x3 convolutions, each with batch normalization and SELU."""
    first = build_conv(in_channels, width, 3, stride)
    second = _append_batch_norm(build_conv(width, width), nn.SELU())
    return _append_batch_norm(first, nn.SELU(), second)


def _build_projection(in_channels: int, width: int) -> nn.Sequential:
    """Build a 1x1 convolution with batch normalization and ReLU."""
    return _append_batch_norm(build_conv(in_channels, width, 1, bias=False), nn.ReLU())


class GlobalContext(nn.Module):
    """Pool a feature map into one vector by spatial attention, and transform that vector."""

    def __init__(self, width: int) -> None:
        """Build the module for `width` channels, with an output layer whose weight is zero."""
        super().__init__()
        self.attention = build_conv(width, 1, 1)
        output_layer = nn.Linear(CONTEXT_WIDTH, width)
        nn.init.zeros_(output_layer.weight)
        self.transform = nn.Sequential(
            nn.Linear(width, CONTEXT_WIDTH), nn.LayerNorm(CONTEXT_WIDTH), nn.ReLU(), output_layer
        )

    def forward(self, features: Tensor) -> Tensor:
        """Compute the context vector.

        Args:
            features: (batch, width, h, w).

        Returns:
            (batch, width, 1, 1).
        """
        attention = self.attention(features).flatten(2).softmax(2)
        pooled = (features.flatten(2) * attention).sum(2)
        return self.transform(pooled)[..., None, None]


class ContextPyramid(nn.Module):
    """Combine the U-Net's coarsest features with the global context of three coarser scales."""

    def __init__(self, width: int) -> None:
        """Build the module for `width` channels."""
        super().__init__()
        self.downs = nn.ModuleList(
            _append_batch_norm(build_conv(width, width, kernel_size, 2, bias=False), nn.ReLU())
            for kernel_size in (3, 5, 7)
        )
        self.contexts = nn.ModuleList(GlobalContext(width) for _ in self.downs)
        self.local = _append_batch_norm(nn.Conv2d(width, width, 3, bias=False))
        self.join = _append_batch_norm(nn.Conv2d(2 * width, width, 3, bias=False), nn.ReLU())

    def forward(self, features: Tensor) -> Tensor:
        """Add the context.

        Args:
            features: (batch, width, h, w).

        Returns:
            (batch, width, h - 4, w - 4).
        """
        local_features = self.local(features)
        context_sum = torch.zeros_like(local_features)
        for downsample, compute_context in zip(self.downs, self.contexts, strict=True):
            features = downsample(features)
            context_sum = context_sum + compute_context(features)
        return self.join(torch.cat([context_sum, local_features], 1))


class DecoderStage(nn.Module):
    """One upsampling stage, whose skip connection is gated by the coarser features."""

    def __init__(self, width: int, coarser_width: int) -> None:
        """Build a stage from `coarser_width` channels to `width`."""
        super().__init__()
        self.enlarge = _append_batch_norm(build_conv(coarser_width, width), nn.ReLU())
        self.skip = _append_batch_norm(build_conv(width, width, bias=False))
        self.gate = _build_projection(coarser_width, width)
        self.deep = _build_projection(coarser_width, width)
        self.join = _build_projection(2 * width, width)
        self.block = _build_double_conv(2 * width, width)

    def forward(self, coarser: Tensor, skip: Tensor) -> Tensor:
        """Merge the coarser features with the encoder's.

        Args:
            coarser: (batch, coarser_width, any height, any width).
            skip: (batch, width, h, w).

        Returns:
            A tensor with the shape of `skip`.
        """
        upsampled = F.interpolate(coarser, skip.shape[2:], mode="bilinear", align_corners=True)
        gated = self.skip(skip) * self.gate(coarser.mean((2, 3), keepdim=True))
        skip = self.join(torch.cat([gated, self.deep(upsampled)], 1))
        return self.block(torch.cat([skip, self.enlarge(upsampled)], 1))


class GEUNet(nn.Module):
    """Segment an image pair by which source is in focus."""

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 128, 256)) -> None:
        """Build the network with `widths` channels, from full size to 1/16 size."""
        super().__init__()
        width_pairs = list(itertools.pairwise(widths))
        self.downs = nn.ModuleList([_build_double_conv(2, widths[0])])
        self.downs.extend(_build_double_conv(*pair, stride=2) for pair in width_pairs)
        self.pyramid = ContextPyramid(widths[-1])
        self.ups = nn.ModuleList(DecoderStage(*pair) for pair in reversed(width_pairs))
        self.logits = build_conv(widths[0], 2, 1)

    def forward(self, sources: Tensor) -> Tensor:
        """Classify each pixel.

        Args:
            sources: The luma of A and B from 0 to 1, as (batch, 2, H, W), with sides of at least
                `MIN_SIDE_PIXELS`.

        Returns:
            The logits of B and of A, as (batch, 2, H, W).
        """
        sources = (sources - LUMA_MEAN) / LUMA_STD
        features = sources
        skips = []
        for encoder_stage in self.downs:
            features = encoder_stage(features)
            skips.append(features)
        features = self.pyramid(skips.pop())
        for decoder_stage in self.ups:
            features = decoder_stage(features, skips.pop())
        return self.logits(features) + sources


def _compute_decision_map(network: GEUNet, source_a: NDArray, source_b: NDArray) -> NDArray:
    """Return the network's labels after the CRF, as a mask that is True for A."""
    height, width = source_a.shape[:2]
    padding = (0, max(MIN_SIDE_PIXELS - width, 0), 0, max(MIN_SIDE_PIXELS - height, 0))
    luma = convert_to_luma(build_input_tensor(network, source_a, source_b))
    luma = F.pad(luma, padding, "replicate")
    logits = network(luma)[0, :, :height, :width]
    del luma
    mask_a = (logits[1] > logits[0]).cpu().numpy()
    log_odds = np.where(mask_a, 1, -1) * LABEL_LOG_ODDS
    guide = np.rint(source_a).astype(np.uint8)
    return crf.refine_decision_map(log_odds, guide, CRF_KERNELS)


fuse = build_learned_method(GEUNet, _compute_decision_map, pairwise.fuse_by_selection)
