"""Importance sampling of DTMNet's training pixels, so that a few hundred represent a whole pair.

A pixel at which one source is clearly sharper is learned early, and then adds almost nothing to
the gradient. So ambiguous pixels are sampled more often and weighted by the inverse of their
probability, which leaves the expected gradient equal to that of the whole pair.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.dtmnet import WINDOW_SIZE, DTMNet

#: A pixel's importance is `MIN_IMPORTANCE` + 1 / (1 + |d| / `AMBIGUITY_SCALE`), where d is the
#: difference between the sources' RMS Laplacians, in the unit of the network's input. Both are
#: heuristic choices: they affect the variance of the gradient, not its expectation.
AMBIGUITY_SCALE = 0.004
MIN_IMPORTANCE = 0.1


def extract_windows(sources: Tensor, y: NDArray, x: NDArray) -> Tensor:
    """Gather the 9x9 windows of both sources around some pixels.

    Args:
        sources: The network's input for one pair, (2, height + 8, width + 8).
        y: The row of each pixel in the unpadded image, (pixels,).
        x: The column of each pixel in the unpadded image, (pixels,).

    Returns:
        The flattened windows, (pixels, 2, 81).
    """
    all_windows = sources.unfold(1, WINDOW_SIZE, 1).unfold(2, WINDOW_SIZE, 1)
    return all_windows[:, y, x].swapaxes(0, 1).flatten(2)


def sample_pixels(
    rng: Generator, network: DTMNet, sources: Tensor, labels: Tensor, count: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Draw a stratified importance sample of one pair's pixels.

    Args:
        rng: The source of randomness.
        network: A network on the CPU. If its kernels are fixed, they are applied here, once.
        sources: The network's input, (2, height + 8, width + 8).
        labels: 1 where source B is sharp and 0 elsewhere, (height, width).
        count: The number of pixels to draw.

    Returns:
        Three float32 arrays: the inputs, as (count, 2, kernels) responses if the kernels are fixed
        and otherwise as (count, 2, 81) windows; the labels, (count,); and the weights, (count,).
    """
    source_a, source_b = sources.numpy()
    sharpness_difference = _measure_sharpness(source_a) - _measure_sharpness(source_b)
    flat_labels = labels.numpy().ravel()
    margin = np.abs(sharpness_difference, dtype=np.float64)
    importance = MIN_IMPORTANCE + 1 / (1 + margin / AMBIGUITY_SCALE)

    # Sort by label and then by sharpness, and draw one pixel from each of `count` strata of equal
    # total importance.
    order = np.argsort(10 * flat_labels + sharpness_difference, kind="stable")
    cumulative_importance = np.cumsum(importance[order])
    quantiles = (np.arange(count) + rng.random(count)) / count
    ranks = np.searchsorted(cumulative_importance, quantiles * cumulative_importance[-1])
    pixel_indices = order[ranks]

    y, x = np.divmod(pixel_indices, labels.shape[1])
    inputs = extract_windows(sources, y, x)
    if not network.kernels.requires_grad:
        inputs = inputs @ network.kernels.flatten(1).T
    weights = importance.mean() / importance[pixel_indices]
    return inputs.numpy(), flat_labels[pixel_indices].astype(np.float32), weights.astype(np.float32)


def compute_sampled_loss(
    network: DTMNet, inputs: Tensor, labels: Tensor, weights: Tensor
) -> Tensor:
    """Estimate the DTMNet paper's Eq. 12 from the stacked results of `sample_pixels`.

    Args:
        network: The network that is trained.
        inputs: (pairs, count, 2, kernels) if its kernels are fixed, else (pairs, count, 2, 81).
        labels: 1 where source B is sharp and 0 elsewhere, (pairs, count).
        weights: The importance weights, (pairs, count).

    Returns:
        The scalar weighted cross-entropy.
    """
    if network.kernels.requires_grad:
        inputs = inputs @ network.kernels.flatten(1).T
    logits = compute_head_logits(network, inputs.flatten(2).flatten(0, 1))
    return F.binary_cross_entropy_with_logits(logits, labels.flatten(), weights.flatten())


def compute_head_logits(network: DTMNet, features: Tensor) -> Tensor:
    """Apply the network's head by matrix products, which are faster than its 1x1 convolutions.

    Args:
        network: The network that is trained.
        features: Source A's moments and then source B's, (pixels, 2 * kernels).

    Returns:
        The log odds that source B is sharp, (pixels,).
    """
    activations = features
    for layer in network.head:
        if isinstance(layer, nn.Conv2d):
            activations = F.linear(activations, layer.weight.flatten(1), layer.bias)
        else:
            activations = layer(activations)
    return activations[:, 1] - activations[:, 0]


def _measure_sharpness(source: NDArray) -> NDArray:
    """Return the RMS Laplacian in the window of each pixel, flattened and without the padding."""
    laplacian = cv2.Laplacian(source, cv2.CV_32F)
    energy = cv2.blur(laplacian**2, (WINDOW_SIZE, WINDOW_SIZE))
    padding = WINDOW_SIZE // 2
    return np.sqrt(energy.clip(0))[padding:-padding, padding:-padding].ravel()
