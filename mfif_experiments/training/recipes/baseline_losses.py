"""The losses of the five learned fusion baselines.

Each loss takes its network and three tensors with values from 0 to 1, and returns a scalar:

- `sources`, (batch, 6, height, width): the RGB channels of source A, then those of source B.
- `mask`, (batch, 1, height, width): the true weight of A.
- `sharp`, (batch, 3, height, width): the all-in-focus image.

The term weights of DRPL and MMF-Net are those in their authors' code.
"""

import cv2
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.fusion.baselines import cnn, pcnn
from mfif_core.fusion.baselines.learned import convert_to_luma

#: Source A is in focus where the mask exceeds this.
MASK_THRESHOLD = 0.5
#: CNN trains on patches whose luma variance exceeds 25 squared 8-bit levels. That value is
#: recalled from its paper, and unconfirmed.
CNN_MIN_VARIANCE = 25 / 255**2
#: p-CNN labels a patch "unknown" if its luma variance is below one squared 8-bit level; our choice.
PCNN_MIN_VARIANCE = 1 / 255**2
#: SSIM's usual Gaussian window, in pixels, and its stabilizing constants for a value range of 1.
SSIM_WINDOW_SIZE = 11
SSIM_SIGMA = 1.5
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2


def _split_into_patches(images: Tensor, side: int) -> Tensor:
    """Tile (batch, channels, height, width) into (patches, channels, side, side)."""
    tiles = images.unfold(2, side, side).unfold(3, side, side)
    return tiles.permute(0, 2, 3, 1, 4, 5).flatten(0, 2)


def _compute_patch_variance(images: Tensor, side: int) -> Tensor:
    """Return the luma variance of each patch of RGB images, as (patches,)."""
    patches = _split_into_patches(convert_to_luma(images), side)
    return patches.var((1, 2, 3))


def _compute_cnn_loss(network: nn.Module, sources: Tensor, mask: Tensor, sharp: Tensor) -> Tensor:
    """Return the cross-entropy on textured patches in which one source is sharp throughout."""
    mask_means = _split_into_patches(mask, cnn.PATCH_SIZE).mean((1, 2, 3))
    is_uniform = mask_means % 1 == 0
    is_textured = _compute_patch_variance(sharp, cnn.PATCH_SIZE) > CNN_MIN_VARIANCE
    labels = (mask_means > MASK_THRESHOLD).long()
    patches = _split_into_patches(convert_to_luma(sources), cnn.PATCH_SIZE)
    logits = network(patches)[..., 0, 0]
    losses = F.cross_entropy(logits, labels, reduction="none")
    return torch.mean(losses * (is_textured & is_uniform))


def _compute_pcnn_loss(network: nn.Module, sources: Tensor, mask: Tensor, sharp: Tensor) -> Tensor:
    """Return the cross-entropy to the class of each patch's center, plus a ranking loss.

    With the cross-entropy alone, the network classifies any soft edge as defocused. The ranking
    loss requires the sharp patch to score higher than the same patch of the other source.
    """
    center = pcnn.PATCH_SIZE // 2
    mask_patches = _split_into_patches(torch.cat([mask, 1 - mask]), pcnn.PATCH_SIZE)
    is_focused = mask_patches[:, 0, center, center] > MASK_THRESHOLD  # A's patches, then B's
    is_flat = _compute_patch_variance(sharp, pcnn.PATCH_SIZE).repeat(2) < PCNN_MIN_VARIANCE
    labels = torch.where(is_focused, pcnn.FOCUSED, pcnn.DEFOCUSED)
    labels = torch.where(is_flat, pcnn.UNKNOWN, labels)

    lumas = torch.cat(convert_to_luma(sources).split(1, 1))
    logits = network(_split_into_patches(lumas, pcnn.PATCH_SIZE))[..., 0, 0]
    probabilities = logits.softmax(1)
    scores = probabilities[:, pcnn.FOCUSED] - probabilities[:, pcnn.DEFOCUSED]
    scores_a, scores_b = scores.chunk(2)
    is_a_focused = is_focused.chunk(2)[0].float()
    ranking_loss = F.binary_cross_entropy_with_logits(20 * (scores_a - scores_b), is_a_focused)
    return F.cross_entropy(logits, labels) + 2 * ranking_loss


def _compute_ssim(x: Tensor, y: Tensor) -> Tensor:
    """Return the mean SSIM of two (batch, 3, height, width) tensors, differentiably."""
    moments = torch.cat([x, y, x * x, y * y, x * y], 1)
    channel_count = moments.shape[1]
    gaussian = torch.from_numpy(cv2.getGaussianKernel(SSIM_WINDOW_SIZE, SSIM_SIGMA)).to(x)
    kernel = gaussian.expand(channel_count, 1, SSIM_WINDOW_SIZE, 1)
    moments = F.conv2d(moments, kernel, groups=channel_count)
    moments = F.conv2d(moments, kernel.swapaxes(2, 3), groups=channel_count)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = moments.split(3, 1)
    luminance = (2 * mean_x * mean_y + SSIM_C1) / (mean_x**2 + mean_y**2 + SSIM_C1)
    covariance = mean_xy - mean_x * mean_y
    variance_sum = mean_xx + mean_yy - mean_x**2 - mean_y**2
    return torch.mean(luminance * (2 * covariance + SSIM_C2) / (variance_sum + SSIM_C2))


def _compute_drpl_loss(network: nn.Module, sources: Tensor, mask: Tensor, sharp: Tensor) -> Tensor:
    """Return L1 on the masks, plus 1 - SSIM and L1 after sharpening on the fused image.

    With those published terms alone, a short training stalls at a constant mask. So this adds a
    cross-entropy, and passes each pair in both orders, which also keeps the labels of a small
    batch from leaking through BatchNorm.
    """
    sources = torch.cat([sources, sources.roll(3, 1)])
    sharp = sharp.repeat(2, 1, 1, 1)
    true_masks = torch.cat([mask, 1 - mask], 1)
    true_masks = torch.cat([true_masks, 1 - true_masks])
    masks = network(sources)
    fused = masks[:, :1] * sources[:, :3] + masks[:, 1:] * sources[:, 3:]
    laplacian = torch.tensor([[0, 1, 0], [1, -4, 1], [0, 1, 0]]).to(sharp).expand(1, 3, 3, 3)
    # `fused - sharp` is evaluated twice: sharing it could change the rounding of the gradient.
    sharpened_error = fused - sharp - F.conv2d(fused - sharp, laplacian, padding=1)
    mask_loss = F.l1_loss(masks, true_masks) + F.binary_cross_entropy(masks, true_masks)
    ssim_loss = 1 - _compute_ssim(fused, sharp)
    return 0.8 * mask_loss + 0.1 * ssim_loss + 0.1 * sharpened_error.abs().mean()


def _compute_mmfnet_loss(
    network: nn.Module, sources: Tensor, mask: Tensor, sharp: Tensor
) -> Tensor:
    """Return the RGB error, that error with fivefold weight on boundaries, and the guidance L1."""
    fused, guidance = network(sources)
    squared_error = (fused - sharp).square().sum(1, keepdim=True)
    error = torch.sqrt(squared_error + 1e-8)
    weight = 5 - 4 * (2 * mask - 1).abs()
    color_loss = error.mean()
    boundary_loss = (weight * error).mean() / weight.mean()
    return color_loss + boundary_loss + 0.2 * F.l1_loss(guidance, mask)


def _compute_geunet_loss(
    network: nn.Module, sources: Tensor, mask: Tensor, sharp: Tensor
) -> Tensor:
    """Return the binary cross-entropy of both logits. The release's perceptual phase is omitted."""
    labels = torch.cat([1 - mask, mask], 1)
    logits = network(convert_to_luma(sources))
    return F.binary_cross_entropy_with_logits(logits, labels)


#: The loss function of each baseline, by method name.
LOSS_FUNCTIONS = {
    "cnn": _compute_cnn_loss,
    "pcnn": _compute_pcnn_loss,
    "drpl": _compute_drpl_loss,
    "mmfnet": _compute_mmfnet_loss,
    "geunet": _compute_geunet_loss,
}
