"""DTMStack's last stage: correct occlusion edges, where no single frame holds the true value."""

from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.layers import build_conv, upsample_bilinear

#: The number of running means of the frames: one for each of
#: `mfif_core.fusion.running_statistics.TEMPERATURES`.
MEAN_COUNT = 2
#: The channel count of the features at half size.
HALF_SIZE_WIDTH = 16
#: The local difference from the unweighted mean, as a fraction of white, at which the colour term
#: and the detail terms have half their strength. The shipped weights were trained with these.
COLOR_GATE_THRESHOLD = 0.01
DETAIL_GATE_THRESHOLD = 0.001


def _apply_highpass(images: Tensor) -> Tensor:
    """Subtract each pixel's 3x3 mean."""
    return images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)


def _compute_gate(disagreement: Tensor, threshold: float) -> Tensor:
    """Map a quarter-size `disagreement` to a full-size gate from 0 to 1; 0.5 at `threshold`."""
    return upsample_bilinear(disagreement / (disagreement + threshold), 4)


class Repaint(nn.Module):
    """Predict a residual for the image whose pixels were selected from the frames.

    The residual is a weighted sum of the running means' differences from that image, plus a colour
    that is gated by those differences. So where all frames agree it is zero, whatever the weights.
    """

    def __init__(self, detailed: bool = False) -> None:
        """Build the network, with output layers of zeros.

        Args:
            detailed: Add terms that take the first mean's high frequencies without its veil, and
                amplify or attenuate the image's own.
        """
        super().__init__()
        width = HALF_SIZE_WIDTH
        self.first = nn.Conv2d(3 + 3 * MEAN_COUNT, width, 4, stride=2, padding=1)
        self.lead = build_conv(1, width, 1)
        self.down4 = nn.Conv2d(width, 32, 2, stride=2)
        self.down8 = nn.Conv2d(32, 48, 2, stride=2)
        self.at2 = nn.ModuleList([build_conv(width, width), build_conv(width, width)])
        self.at4 = nn.ModuleList([build_conv(32, 32), build_conv(32, 32)])
        self.at8 = nn.ModuleList(
            nn.Conv2d(48, 48, 3, padding=dilation, dilation=dilation) for dilation in (1, 2)
        )
        self.up4 = build_conv(48, 32, 1)
        self.up2 = build_conv(32, width, 1)
        # The output layers give each map for the four pixels of a 2x2 cell.
        self.out = build_conv(width, 4 * (MEAN_COUNT + 3), 1)
        for layer in (self.first, self.down4, self.down8):
            nn.init.kaiming_normal_(layer.weight)
        self.fine = build_conv(width, 4 * 3, 1) if detailed else None
        for output_layer in filter(None, [self.out, self.fine]):
            for parameter in output_layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, image: Tensor, differences: Tensor, dominance: Tensor) -> tuple[Tensor]:
        """Predict the residual. H and W are multiples of 8, and white is about 1.

        Args:
            image: The selected pixels, as (B, 3, H, W).
            differences: Each running mean minus `image`, as (B, 3 * `MEAN_COUNT`, H, W).
            dominance: The best frame's weight in the first mean, as (B, 1, H/2, W/2).

        Returns:
            One tensor of (B, 3, H, W), to be added to `image`.
        """
        magnitudes = differences.abs()
        inputs = 2 * image - 1, differences / (magnitudes / 8 + 1 / 64).sqrt()

        # x2, x4 and x8 are the features at 1/2, 1/4 and 1/8 size. The first convolution runs in two
        # parts, because ONNX Runtime's fast kernel for it takes at most seven channels.
        assert self.first.bias is not None
        x2 = self.lead(dominance) + self.first.bias[:, None, None]
        first_weights = self.first.weight.split([3, 3 * MEAN_COUNT], 1)
        for part, weight in zip(inputs, first_weights, strict=True):
            x2 = x2 + F.conv2d(part, weight, stride=2, padding=1)
        x2 = x2 + self.at2[0](F.relu(x2))
        x4 = self.down4(F.relu(x2))
        x4 = x4 + self.at4[0](F.relu(x4))
        x8 = self.down8(F.relu(x4))
        for layer in self.at8:
            x8 = x8 + layer(F.relu(x8))
        x4 = x4 + upsample_bilinear(self.up4(F.relu(x8)), 2)
        x4 = x4 + self.at4[1](F.relu(x4))
        x2 = x2 + upsample_bilinear(self.up2(F.relu(x4)), 2)
        x2 = x2 + self.at2[1](F.relu(x2))
        outputs = F.pixel_shuffle(self.out(x2 / 4), 2)
        *mean_weights, color = outputs.split([1] * MEAN_COUNT + [3], 1)

        mean_differences = differences.split(3, 1)
        disagreement = F.avg_pool2d(magnitudes[:, -3:], 4).mean(1, keepdim=True)
        disagreement = F.avg_pool2d(disagreement, 3, 1, 1)
        residual = color * (_compute_gate(disagreement, COLOR_GATE_THRESHOLD) / 20)
        for weight, difference in zip(mean_weights, mean_differences, strict=True):
            residual = residual + weight * difference

        if self.fine:
            gains = F.pixel_shuffle(self.fine(x2 / 4), 2)
            color_gain, luma_gain, mean_gain = gains.split(1, 1)
            detail = _apply_highpass(image)
            gate = _compute_gate(disagreement, DETAIL_GATE_THRESHOLD)
            residual = residual + (gate * color_gain) * detail
            residual = residual + gate * luma_gain * detail.mean(1, keepdim=True)
            residual = residual + mean_gain * _apply_highpass(mean_differences[0])
        return (residual,)
