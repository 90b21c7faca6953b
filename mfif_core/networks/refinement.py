"""BandNet's last stage: align the depth's edges with the fused image's, and estimate its error."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.layers import build_conv, upsample_bilinear

#: The (row, column) offset, in pixels, of a neighbour in each pass of the edge-aware filter. A pass
#: also uses the offset's three rotations by 90 degrees. The shipped weights depend on these.
NEIGHBOR_OFFSETS = ((6, 0), (3, 3), (2, 0), (1, 1))
#: The largest of those offsets, which is the padding that a shift needs.
MAX_OFFSET_PIXELS = max(map(max, NEIGHBOR_OFFSETS))
#: The network's four output maps are clamped to this magnitude, because three are exponentiated.
MAX_OUTPUT_MAGNITUDE = 6


def _compress_range(values: Tensor) -> Tensor:
    """Apply an odd function that is linear near 0 and grows with the square root."""
    return values / (1 + values.abs()).sqrt()


def _pad_for_shifts(maps: Tensor, shift_count: int = 1) -> Tensor:
    """Replicate the border for `shift_count` successive calls of `_shift_maps`."""
    return F.pad(maps, (shift_count * MAX_OFFSET_PIXELS,) * 4, "replicate")


def _shift_maps(padded: Tensor, dy: int, dx: int) -> Tensor:
    """Return a view of the values at offset (`dy`, `dx`), without one layer of padding."""
    rows = slice(MAX_OFFSET_PIXELS + dy, dy - MAX_OFFSET_PIXELS or None)
    columns = slice(MAX_OFFSET_PIXELS + dx, dx - MAX_OFFSET_PIXELS or None)
    return padded[..., rows, columns]


def _filter_depth(depth: Tensor, guide: Tensor, confidence: Tensor, tolerance: Tensor) -> Tensor:
    """Average each pixel's depth with that of confident neighbours of similar colour.

    A neighbour's weight is confidence * (tolerance / (tolerance + squared colour distance))^2.
    `guide` is (B, 3, H, W). The other arguments and the result are (B, 1, H, W).
    """
    channels = _pad_for_shifts(guide, 2).split(1, 1)
    padded_confidence = _pad_for_shifts(confidence)
    centers = [_shift_maps(channel, 0, 0) for channel in channels]
    for row_offset, column_offset in NEIGHBOR_OFFSETS:
        padded_depth = _pad_for_shifts(depth)
        weighted_sum = confidence * depth
        weight_sum = confidence
        for dy, dx in ((row_offset, column_offset), (-column_offset, row_offset)):
            red, green, blue = (
                _shift_maps(channel, dy, dx) - center
                for channel, center in zip(channels, centers, strict=True)
            )
            squared_distance = red * red + green * green + blue * blue
            # The distance to the opposite neighbour is the same map, read at that neighbour.
            for offset, distance_offset in (((dy, dx), (0, 0)), ((-dy, -dx), (-dy, -dx))):
                similarity = tolerance / (
                    tolerance + _shift_maps(squared_distance, *distance_offset)
                )
                weight = _shift_maps(padded_confidence, *offset) * similarity * similarity
                weighted_sum = weighted_sum + weight * _shift_maps(padded_depth, *offset)
                weight_sum = weight_sum + weight
        depth = weighted_sum / weight_sum
    return depth


def _compute_depth_cues(maps: Tensor, probability: Tensor) -> Tensor:
    """Return five maps that indicate an unreliable depth, from arguments at half size.

    They are the steps to the largest and smallest depth in a 3x3 window and the spread, all
    relative to the gap between frames; the probability of the two end frames; and the largest one.
    """
    depth = maps[:, :1]
    gap = maps[:, 2:]
    local_max = F.max_pool2d(depth, 3, 1, 1)
    local_min = -F.max_pool2d(-depth, 3, 1, 1)
    deviations = torch.cat([local_max - depth, local_min - depth, maps[:, 1:2]], 1)
    deviations = _compress_range(4 * deviations / gap)
    end_probability = probability[:, :1] + probability[:, -1:]
    return torch.cat([deviations, end_probability, probability.amax(1, keepdim=True)], 1)


class Refinement(nn.Module):
    """Predict and apply an edge-aware filter that the fused image guides.

    The focus volume is decoded at half size, so its edges are blurred; the fused image's are not.
    """

    def __init__(self, feature_count: int) -> None:
        """Build the stage for a decoder whose finest level has `feature_count` channels."""
        super().__init__()
        self.picture = nn.Conv2d(3, 16, 4, stride=2, padding=1)
        self.cues = build_conv(5, 16)
        self.down = nn.Conv2d(16, 24, 2, stride=2)
        self.volume = build_conv(feature_count, 24, 1)
        self.at4 = nn.ModuleList(
            nn.Conv2d(24, 24, 3, padding=dilation, dilation=dilation) for dilation in (1, 2, 4)
        )
        self.up = build_conv(24, 16, 1)
        self.at2 = build_conv(16, 16)
        self.out = build_conv(16, 4 * 4, 1)  # four maps, each for the four pixels of a 2x2 cell
        self.colour = nn.Parameter(4 * torch.eye(3)[..., None, None])
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, frames: Tensor, probability: Tensor, features: Tensor, maps: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Refine the depth.

        Args:
            frames: Non-negative RGB on any scale, as (B, 3, N, H, W).
            probability: That each frame is the best focused, as (B, N, H, W).
            features: The decoder's, as (B, feature_count, N, H/4, W/4).
            maps: The depth, its spread and the local gap between frames, as (B, 3, H, W).

        Returns:
            The depth and its expected error as a standard deviation, each (B, H, W).
        """
        depth, spread, gap = maps.split(1, 1)
        fused = (frames * probability[:, None]).sum(2)
        mean_intensity = fused.mean((1, 2, 3), keepdim=True).clamp(min=1e-20)
        fused = 2 * torch.log(fused / mean_intensity + 0.5)
        half_size_maps = F.avg_pool2d(maps, 2)
        half_size_probability = F.avg_pool2d(probability, 2)
        cues = _compute_depth_cues(half_size_maps, half_size_probability)

        # x2 and x4 are the features at 1/2 and 1/4 size.
        x2 = self.picture(fused) + self.cues(cues)
        fused_features = (features * F.avg_pool2d(half_size_probability, 2)[:, None]).sum(2)
        x4 = self.down(F.relu(x2)) + self.volume(fused_features)
        for layer in self.at4:
            x4 = x4 + layer(F.relu(x4))
        x2 = x2 + upsample_bilinear(self.up(F.relu(x4)), 2)
        x2 = x2 + self.at2(F.relu(x2))
        outputs = self.out(x2 / 2).clamp(-MAX_OUTPUT_MAGNITUDE, MAX_OUTPUT_MAGNITUDE)
        outputs = F.pixel_shuffle(outputs, 2)
        log_error, log_confidence, log_tolerance, offset_in_spreads = outputs.split(1, 1)

        depth = depth + offset_in_spreads * spread.detach()
        guide = F.conv2d(fused, self.colour)
        depth = _filter_depth(depth, guide, log_confidence.exp(), log_tolerance.exp())
        error = gap * (log_error - 1).exp()
        return depth[:, 0], error[:, 0]
