"""DefocusNet (Maximov, Galim and Leal-Taixé, CVPR 2020): estimate each frame's blur, then depth.

Frames interact only through their maximum, so their number and order are free. Ours takes the focus
values and predicts the depth on a scale from the nearest focus (0) to the farthest (1). The layers
follow github.com/dvl-tum/defocus-net.
"""

from itertools import pairwise
from pathlib import Path

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.depth.volume import Estimator, FocalVolume
from mfif_core.networks.layers import build_conv, upsample_bilinear
from mfif_core.networks.runtime import wrap_torch_module
from mfif_core.networks.storage import load_shared_network
from mfif_core.networks.volumes import flatten_frames

#: The number of stages in each encoder and decoder.
STAGE_COUNT = 4
#: The sides of the input are multiples of this many pixels, since each stage halves them.
SIDE_MULTIPLE = 2**STAGE_COUNT
#: The slope of the leaky ReLUs for negative inputs.
NEGATIVE_SLOPE = 0.2


def _build_stage(*widths: int) -> nn.Sequential:
    """Build a 3x3 convolution and a leaky ReLU for each consecutive pair of `widths`."""
    convolutions = [build_conv(*channel_counts) for channel_counts in pairwise(widths)]
    stage = nn.Sequential()
    for convolution in convolutions:
        nn.init.kaiming_normal_(convolution.weight, NEGATIVE_SLOPE)
        stage.extend([convolution, nn.LeakyReLU(NEGATIVE_SLOPE)])
    return stage


def _compute_frame_max(features: Tensor, frame_count: int) -> Tensor:
    """Reduce (B * N, C, h, w) to its maximum over the frames, as (B, C, h, w)."""
    return features.unflatten(0, (-1, frame_count)).max(1).values


def _append_frame_max(features: Tensor, frame_count: int) -> Tensor:
    """Concatenate the maximum over the frames to each frame, giving (B * N, 2 * C, h, w)."""
    maximum = _compute_frame_max(features, frame_count).repeat_interleave(frame_count, 0)
    return torch.cat([features, maximum], 1)


class UNet(nn.Module):
    """A U-Net that all frames share, whose encoder also receives their maximum."""

    def __init__(self, in_channels: int, width: int, *, pools_frames: bool) -> None:
        """Build the network.

        Args:
            in_channels: The channel count of the input.
            width: The channel count of the first stage. Each further stage doubles it.
            pools_frames: The decoder receives the maximum too, and gives one map per stack.
        """
        super().__init__()
        self.pools_frames = pools_frames
        widths = [width * 2**index for index in range(STAGE_COUNT)]
        # Appending the maximum doubles the channel count between two encoder stages.
        in_widths = [in_channels, *widths[1:]]
        bridge_width = 2 * widths[-1]
        joined_count = 3 if pools_frames else 2
        self.down = nn.ModuleList(map(_build_stage, in_widths, widths, widths, strict=True))
        self.bridge = _build_stage(bridge_width, bridge_width)
        self.up = nn.ModuleList(_build_stage(2 * channels, channels) for channels in widths)
        self.join = nn.ModuleList(
            _build_stage(joined_count * channels, channels) for channels in widths
        )
        self.out = nn.Sequential(_build_stage(width, width), build_conv(width, 1))

    def forward(
        self, features: Tensor, frame_count: int, skips: list[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Predict a map.

        Args:
            features: (B * N, in_channels, H, W).
            frame_count: N.
            skips: Another `UNet`'s encoder outputs, to use in place of this one's.

        Returns:
            The map, as (B, 1, H, W) if `pools_frames` and else (B * N, 1, H, W); and the output of
            each encoder stage.
        """
        encoder_outputs = []
        for stage in self.down:
            encoder_outputs.append(stage(features))
            features = _append_frame_max(F.max_pool2d(encoder_outputs[-1], 2), frame_count)
        skips = skips or encoder_outputs
        features = self.bridge(features)
        for index in reversed(range(STAGE_COUNT)):
            features = self.up[index](upsample_bilinear(features, 2))
            if self.pools_frames:
                features = _append_frame_max(features, frame_count)
            features = self.join[index](torch.cat([features, skips[index]], 1))
        if self.pools_frames:
            features = _compute_frame_max(features, frame_count)
        return self.out(features), encoder_outputs


class DefocusNet(nn.Module):
    """Two U-Nets in series. The second takes its skip connections from the first."""

    def __init__(self, width: int = 16) -> None:
        """Build the network with `width` channels in the first stages; 16 is the published size."""
        super().__init__()
        self.blur = UNet(3, width, pools_frames=False)
        self.depth = UNet(2, width, pools_frames=True)

    def forward(self, frames: Tensor, focus: Tensor) -> tuple[Tensor, Tensor]:
        """Estimate blur and depth.

        Args:
            frames: RGB from 0 to 1, as (B, 3, N, H, W).
            focus: From 0 to 1, as (B, N, 1, 1) or (B, N, H, W).

        Returns:
            The depth on the scale of `focus`, as (B, H, W), and the blur, as (B, N, H, W).
        """
        frame_count = frames.shape[2]
        blur, skips = self.blur(2 * flatten_frames(frames) - 1, frame_count)
        focus_planes = focus.flatten(0, 1)[:, None].expand_as(blur)
        features = torch.cat([blur, focus_planes], 1).contiguous(memory_format=torch.channels_last)
        depth, _ = self.depth(features, frame_count, skips)
        return depth[:, 0], blur[:, 0].unflatten(0, (-1, frame_count))


def load_estimator(weights: Path | None, device: str, frame_count: int) -> Estimator:
    """Load DefocusNet.

    Args:
        weights: A .safetensors file, or None for the shipped weights.
        device: "cpu" or a CUDA device.
        frame_count: Ignored; the network takes any number of frames.

    Returns:
        An estimator of the depth alone.

    Raises:
        InputError: `weights` or `device` cannot be used.
    """
    run_network = wrap_torch_module(load_shared_network(DefocusNet, weights, device))

    def estimate_depth(volume: FocalVolume) -> list[NDArray]:
        frames, _, focus = volume.build_network_inputs(SIDE_MULTIPLE)
        min_focus = focus.min()
        focus_range = focus.max() - min_focus
        depth, _ = run_network(frames, (focus - min_focus) / focus_range)
        return [min_focus + focus_range * depth[0]]

    return estimate_depth
