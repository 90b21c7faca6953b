"""DDFF (Hazirbas et al., ACCV 2018): an encoder-decoder on each frame, then a weighted sum of five.

The focus distances are not an input. So that one network serves any camera, ours predicts the
depth as a position between the first frame (0) and the last (1). The layers follow
github.com/soyers/ddff-pytorch.
"""

from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.depth.volume import Estimator, FocalVolume
from mfif_core.networks.layers import build_conv, initialize_edge_filters
from mfif_core.networks.runtime import wrap_torch_module
from mfif_core.networks.storage import load_shared_network
from mfif_core.networks.volumes import flatten_frames
from mfif_stack.errors import InputError

#: The number of frames that the last layer combines, as in the DFV paper's tables.
FRAME_COUNT = 5
#: The number of convolutions in each stage of VGG-16, and its channel count relative to the first.
STAGE_LAYER_COUNTS = (2, 2, 3, 3, 3)
STAGE_WIDTH_FACTORS = (1, 2, 4, 8, 8)
#: The sides of the input are multiples of this many pixels, since each stage halves them.
SIDE_MULTIPLE = 2 ** len(STAGE_LAYER_COUNTS)
#: The index of the only stage with a skip connection.
SKIP_STAGE = 2
#: The published dropout probability, and the index of the first stage that has dropout.
DROPOUT_PROBABILITY = 0.5
FIRST_DROPOUT_STAGE = 2


def _build_stage(*widths: int, has_batch_norm: bool) -> nn.Sequential:
    """Build a 3x3 convolution and an activation for each consecutive pair of `widths`."""
    stage = nn.Sequential()
    for in_channels, out_channels in pairwise(widths):
        convolution = build_conv(in_channels, out_channels)
        nn.init.kaiming_normal_(convolution.weight)
        if has_batch_norm:
            stage.extend([convolution, nn.BatchNorm2d(out_channels), nn.ReLU()])
        else:
            stage.extend([convolution, nn.LeakyReLU(0.1)])
    return stage


class DDFF(nn.Module):
    """A VGG-16 encoder and a mirrored decoder that all frames share."""

    def __init__(self, width: int = 64, regularised: bool = True) -> None:
        """Build the network.

        Args:
            width: The channel count of the first stage; 64 is the published size.
            regularised: Include the published dropout and batch normalization.
        """
        super().__init__()
        self.dropout_probability = DROPOUT_PROBABILITY if regularised else 0.0
        widths = [width * factor for factor in STAGE_WIDTH_FACTORS]
        encoder_in_channels = [3, *widths[:-1]]
        decoder_out_channels = [1, *widths[:-1]]
        build_stage = partial(_build_stage, has_batch_norm=regularised)
        self.encoder = nn.ModuleList()
        self.up = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for index, stage_width in enumerate(widths):
            layer_widths = [stage_width] * STAGE_LAYER_COUNTS[index]
            self.encoder.append(build_stage(encoder_in_channels[index], *layer_widths))
            upsampling = nn.ConvTranspose2d(stage_width, stage_width, 4, 2, 1, bias=False)
            self.up.append(upsampling)
            in_channels = 2 * stage_width if index == SKIP_STAGE else stage_width
            self.decoder.append(
                build_stage(in_channels, *layer_widths[1:], decoder_out_channels[index])
            )
            nn.init.normal_(upsampling.weight, std=(4 * stage_width) ** -0.5)
        if not regularised:
            first_weight = next(self.parameters())
            initialize_edge_filters(first_weight)
            first_weight.data *= 8
        self.mix = nn.Conv2d(FRAME_COUNT, 1, 1, bias=False)
        self.mix.weight.data = torch.linspace(-0.2, 0.3, FRAME_COUNT).view(1, FRAME_COUNT, 1, 1)

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        """Estimate depth.

        Args:
            frames: RGB from 0 to 1, as (B, 3, `FRAME_COUNT`, H, W).

        Returns:
            One tensor of (B, H, W): the position between the first frame (0) and the last (1).
        """
        features = flatten_frames(frames)
        for index, stage in enumerate(self.encoder):
            features = stage(features)
            if index == SKIP_STAGE:
                skip = features
            features = self._apply_dropout(F.max_pool2d(features, 2), index)
        for index in reversed(range(len(self.decoder))):
            features = self.up[index](features)
            if index == SKIP_STAGE:
                features = torch.cat([features, skip], 1)
            features = self._apply_dropout(self.decoder[index](features), index)
        frame_maps = features.reshape(-1, FRAME_COUNT, *features.shape[2:])
        return (self.mix(frame_maps)[:, 0],)

    def _apply_dropout(self, features: Tensor, stage_index: int) -> Tensor:
        """Apply dropout in training, if the stage has it."""
        probability = self.dropout_probability if stage_index >= FIRST_DROPOUT_STAGE else 0.0
        return F.dropout(features, probability, self.training)


def load_estimator(weights: Path | None, device: str, frame_count: int) -> Estimator:
    """Load DDFF.

    Args:
        weights: A .safetensors file, or None for the shipped weights.
        device: "cpu" or a CUDA device.
        frame_count: The number of frames in the stack.

    Returns:
        An estimator of the depth alone.

    Raises:
        InputError: `frame_count` is not `FRAME_COUNT`, or `weights` or `device` cannot be used.
    """
    if frame_count != FRAME_COUNT:
        raise InputError(f"method ddff takes exactly {FRAME_COUNT} frames, but got {frame_count}")
    run_network = wrap_torch_module(load_shared_network(DDFF, weights, device))

    def estimate_depth(volume: FocalVolume) -> list[NDArray]:
        height, width = volume.frames.shape[1:3]
        (positions,) = run_network(volume.build_network_inputs(SIDE_MULTIPLE)[0])
        frame_indices = positions[0, :height, :width] * (FRAME_COUNT - 1)
        return [volume.interpolate_focus(frame_indices)]

    return estimate_depth
