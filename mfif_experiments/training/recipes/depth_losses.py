"""The losses of the depth networks.

Shapes use B for the batch size, N for the frame count, and H and W for the height and width.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from mfif_core.depth.baselines import ddff, defocusnet
from mfif_core.networks import dfv
from mfif_core.networks.bandnet import BandNet
from mfif_experiments.training.depth_examples import DepthBatch

#: The weight of each decoder level in the loss, from fine to coarse, as in the DFV authors' code.
LEVEL_WEIGHTS = (8 / 15, 4 / 15, 2 / 15, 1 / 15)
#: The weights of BandNet's depth error and of its negative log-likelihood, relative to its
#: cross-entropy. Heuristic choices.
DEPTH_ERROR_WEIGHT = 10
LIKELIHOOD_WEIGHT = 0.15
#: The blur radius in pixels at which DefocusNet's blur target saturates at 1. A heuristic choice.
MAX_BLUR_RADIUS = 4


def poster_loss(levels: list[Tensor], focus: Tensor, truth: Tensor) -> Tensor:
    """Compute DFV's loss: the weighted sum of the smooth L1 depth errors of four levels.

    Args:
        levels: The focus scores of each level, (B, N, h, w), from fine to coarse.
        focus: The focus value of each frame, (B, N, 1, 1).
        truth: The true depth in the unit of `focus`, (B, H, W).

    Returns:
        The mean over the pixels whose true depth lies within the focus range.
    """
    is_in_range = (truth >= focus.amin(1)) & (truth <= focus.amax(1))
    total = truth.new_zeros(())
    for weight, scores in zip(LEVEL_WEIGHTS, levels, strict=True):
        probability = dfv.compute_focus_probability(scores, truth.shape[1:])
        depth = dfv.regress_depth(probability, focus)[0]
        error = F.smooth_l1_loss(depth[is_in_range], truth[is_in_range], reduction="sum")
        total = total + weight * error
    return total / is_in_range.sum().clamp(min=1)


def compute_poster_design_loss(network: dfv.FV, batch: DepthBatch) -> Tensor:
    """Run FV or DFV on a batch, and apply `poster_loss`.

    Args:
        network: In training mode, in which it scores all four levels.
        batch: The stacks and their ground truth.

    Returns:
        The scalar loss.
    """
    levels, _ = network.compute_scores(batch.frames, batch.spacing_features)
    return poster_loss(levels, batch.focus, batch.truth)


def compute_bandnet_loss(network: BandNet, batch: DepthBatch) -> Tensor:
    """Sum the finest level's depth error, its negative log-likelihood, and four cross-entropies.

    Args:
        network: BandNet in training mode, in which it scores all four levels.
        batch: The stacks and their ground truth.

    Returns:
        The scalar loss.
    """
    levels, features = network.compute_scores(batch.frames, batch.spacing_features)
    focus, truth = _normalize_to_focus_range(batch)
    depth, _, *expected_errors = network.estimate_depth(batch.frames, focus, levels[0], features)
    errors = F.smooth_l1_loss(depth, truth, reduction="none", beta=0.1) + (depth - truth) ** 2
    total = DEPTH_ERROR_WEIGHT * _average_known_pixels(errors, batch)

    # Only a refined network outputs the standard deviation of a Laplace distribution.
    for sigma in expected_errors:
        residual = (depth.detach() - truth - batch.range_excess).abs()
        negative_log_likelihood = sigma.log() + 2**0.5 * residual / sigma
        total = total + LIKELIHOOD_WEIGHT * _average_known_pixels(negative_log_likelihood, batch)

    target = _encode_two_hot(batch)
    for weight, scores in zip(LEVEL_WEIGHTS, levels, strict=True):
        target = F.avg_pool2d(target, target.shape[2] // scores.shape[2])
        cross_entropy = F.cross_entropy(scores, target, reduction="none")
        total = total + weight * _average_known_pixels(cross_entropy, batch)
    return total


def compute_ddff_loss(network: ddff.DDFF, batch: DepthBatch) -> Tensor:
    """Compute the mean squared error of the frame index, which is scaled to run from 0 to 1.

    Args:
        network: The DDFF network.
        batch: Stacks of `ddff.FRAME_COUNT` frames, and their ground truth.

    Returns:
        The scalar loss.
    """
    target = batch.true_index / (ddff.FRAME_COUNT - 1)
    errors = network(batch.frames)[0] - target
    return _average_known_pixels(errors**2, batch)


def compute_defocusnet_loss(network: defocusnet.DefocusNet, batch: DepthBatch) -> Tensor:
    """Sum the mean squared errors of the blur maps and of the depth, as DefocusNet's authors do.

    Args:
        network: The DefocusNet network.
        batch: The stacks and their ground truth.

    Returns:
        The scalar loss.
    """
    focus, truth = _normalize_to_focus_range(batch)
    blur_offsets = batch.blur_offsets[..., None, None]
    in_focus_offset = (_encode_two_hot(batch) * blur_offsets).sum(1, keepdim=True)
    blur_radii = (blur_offsets - in_focus_offset).abs()
    true_blur = (blur_radii / MAX_BLUR_RADIUS).clamp(max=1)
    depth, blur = network(batch.frames, focus)
    errors = (blur - true_blur).square().mean(1) + (depth - truth) ** 2
    return _average_known_pixels(errors, batch)


def _average_known_pixels(losses: Tensor, batch: DepthBatch) -> Tensor:
    """Return the weighted mean of (B, h, w) losses at any level, where the truth is known."""
    stride = batch.truth.shape[-1] // losses.shape[-1]
    weights = F.avg_pool2d((batch.truth > 0) * batch.weight, stride)
    return (losses * weights).sum() / weights.sum().clamp(min=1)


def _normalize_to_focus_range(batch: DepthBatch) -> tuple[Tensor, Tensor]:
    """Return the focus values and the truth, scaled to 0 at the first frame and 1 at the last."""
    first_focus = batch.focus[:, 0]
    focus_range = batch.focus[:, -1] - first_focus
    focus = (batch.focus - first_focus[:, None]) / focus_range[:, None]
    truth = (batch.truth - first_focus) / focus_range
    return focus, truth.clamp(0, 1)


def _encode_two_hot(batch: DepthBatch) -> Tensor:
    """Return (B, N, H, W) interpolation weights of the two frames nearest to each pixel's truth."""
    frame_count = batch.focus.shape[1]
    frame_indices = torch.arange(frame_count).to(batch.true_index)[:, None, None]
    index_distances = (batch.true_index[:, None] - frame_indices).abs()
    return (1 - index_distances).relu()
