"""BandNet's encoder: learned band energies, each relative to the sharpest frame's.

Defocus multiplies the energy of a band by a factor that does not depend on the texture. After a
logarithm the texture therefore cancels between frames, and sub-pixel blur becomes measurable.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.volumes import PointwiseConv3d, flatten_frames, unflatten_frames
from mfif_stack.pixels import RGB_CHANNEL_COUNT

#: The number of filters that are applied to the frames at full, half and quarter size. The shipped
#: weights were trained with these constants, and with the literals in this module.
BAND_COUNTS = (16, 8, 8)
#: The full-size bands are summed into this many groups, which form the volume at half size.
FINE_GROUP_COUNT = 4
#: Added to an energy before its logarithm. It is about the energy of 8-bit quantization noise.
ENERGY_FLOOR = 1e-5


class BandEnergy(nn.Conv2d):
    """The squared responses of learned 4x4 filters whose mean is removed, at a stride of 2."""

    def __init__(self, band_count: int) -> None:
        """Initialize `band_count` windowed random filters that respond mostly to luminance."""
        super().__init__(RGB_CHANNEL_COUNT, band_count, 4, stride=2, bias=False)
        window = torch.tensor([0.3, 1, 1, 0.3])
        luminance = torch.randn(band_count, 1, 4, 4) * torch.outer(window, window)
        chrominance = 0.3 * torch.randn(band_count, RGB_CHANNEL_COUNT, 4, 4) * luminance.abs()
        self.weight.data = (luminance + chrominance) / 5

    def forward(self, images: Tensor) -> Tensor:
        """Measure the energy of each band.

        Args:
            images: (B, 3, H, W).

        Returns:
            (B, band_count, H/2, W/2).
        """
        zero_mean_weight = self.weight - self.weight.mean((2, 3), keepdim=True)
        response = F.conv2d(F.pad(images, (1, 1, 1, 1), "replicate"), zero_mean_weight, stride=2)
        return response * response


def _compare_with_sharpest(energy: Tensor, frame_count: int) -> tuple[Tensor, Tensor]:
    """Split band energies into a measure of blur and a measure of texture.

    Args:
        energy: (B * N, C, h, w).
        frame_count: N.

    Returns:
        Each frame's log ratio to the sharpest frame, compressed by a second logarithm, as
        (B, C, N, h, w); and the sharpest frame's log energy, as (B, C, 1, h, w). Both are scaled
        and shifted by fixed constants.
    """
    log_energy = unflatten_frames(torch.log(energy + ENERGY_FLOOR), frame_count)
    max_log_energy = log_energy.max(2, keepdim=True).values
    blur = torch.log(max_log_energy + 0.03 - log_energy) * 0.7 + 1
    texture = max_log_energy * 0.4 + 2.5
    return blur, texture


class EnergyEncoder(nn.Module):
    """Encode a stack into focus volumes, independently of its exposure."""

    def __init__(self, widths: Sequence[int]) -> None:
        """Build the encoder for volumes of `widths` channels at 1/4, 1/8, 1/16 and 1/32 size."""
        super().__init__()
        self.bands = nn.ModuleList(BandEnergy(band_count) for band_count in BAND_COUNTS)
        # The bands of the quarter-size frames are first available at 1/8 size.
        blur_widths = [sum(BAND_COUNTS[:2])] + [sum(BAND_COUNTS)] * 3
        texture_widths = [width + RGB_CHANNEL_COUNT for width in blur_widths]
        self.sharpness = nn.ModuleList(map(PointwiseConv3d, blur_widths, widths, strict=True))
        self.texture = nn.ModuleList(map(PointwiseConv3d, texture_widths, widths, strict=True))
        self.carry = nn.ModuleList(map(PointwiseConv3d, widths[:-1], widths[1:], strict=True))

    def forward(self, frames: Tensor) -> list[Tensor]:
        """Build the focus volumes.

        Args:
            frames: Non-negative RGB on any scale, as (B, 3, N, H, W).

        Returns:
            A volume of (B, `FINE_GROUP_COUNT`, N, H/2, W/2), then one for each of `widths`.
        """
        frame_count = frames.shape[2]
        mean_intensity = frames.mean((1, 2, 3, 4), keepdim=True).clamp(min=1e-20)
        images = flatten_frames(torch.log(frames * (1 / mean_intensity) + 0.5))
        energy = self.bands[0](images)
        identity = torch.eye(FINE_GROUP_COUNT).to(images)
        group_weight = identity.repeat(1, BAND_COUNTS[0] // FINE_GROUP_COUNT)[..., None, None]
        volumes = [_compare_with_sharpest(F.conv2d(energy, group_weight), frame_count)[0]]
        images = F.avg_pool2d(images, 2)
        for index in range(len(self.sharpness)):
            energy = F.avg_pool2d(energy, 2)
            if index + 1 < len(BAND_COUNTS):
                energy = torch.cat([energy, self.bands[index + 1](images)], 1)
            images = F.avg_pool2d(images, 2)
            blur, texture = _compare_with_sharpest(energy, frame_count)
            mean_color = unflatten_frames(images, frame_count).mean(2, keepdim=True)
            volume = self.sharpness[index](blur)
            volume = volume + self.texture[index](torch.cat([texture, mean_color], 1))
            if index > 0:
                finer = F.avg_pool2d(flatten_frames(volumes[-1]), 2)
                volume = volume + self.carry[index - 1](unflatten_frames(finer, frame_count))
            volumes.append(F.relu(volume))
        return volumes
