"""Keep every pair of the DTMNet paper's recipe on the training device.

Eq. 13 has no random parameter, so a photograph gives only four pairs, one for each combination of
flips, and each in two orders. They are rendered once. A batch is then a list of indices, and the
features of fixed kernels are computed once too if they fit in the device's memory.
"""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mfif_core.fusion.dtmnet import build_network_input
from mfif_core.networks.dtmnet import WINDOW_SIZE, DTMNet
from mfif_experiments.render.photos import Photo
from mfif_experiments.render.sampling import sample_bernoulli
from mfif_experiments.render.synthesis import MASK_THRESHOLD, synthesize_masked_pair
from mfif_experiments.training.recipes.pixel_sampling import compute_head_logits

#: The height and width of the paper's training images, in pixels (Section 4.1).
PAPER_IMAGE_SIDE = 256
#: The probability of flipping a photograph along each axis. Section 4.1 names both flips.
FLIP_PROBABILITY = 0.5
#: The combinations of flipped axes, in the order in which a photograph's pairs are cached.
FLIP_AXES = ((), (0,), (1,), (0, 1))
#: The probability with which `synthesize_masked_pair` inverts the mask, which swaps the sources.
SWAP_PROBABILITY = 0.5
#: The GPU memory that the feature cache leaves free: about twice the activations of 32 pairs.
RESERVED_BYTES = 6 * 2**30


def sample_flip_axes(rng: Generator) -> tuple[int, ...]:
    """Choose the axes along which a photograph is flipped.

    Args:
        rng: The source of randomness.

    Returns:
        An element of `FLIP_AXES`.
    """
    return tuple(axis for axis in (0, 1) if rng.random() < FLIP_PROBABILITY)


def flip_photo(photo: Photo, flip_axes: tuple[int, ...], *, has_paper_size: bool) -> Photo:
    """Flip an image and its mask.

    Args:
        photo: An 8-bit grayscale image and its object mask.
        flip_axes: An element of `FLIP_AXES`.
        has_paper_size: Resize both to a square of `PAPER_IMAGE_SIDE` pixels afterwards.

    Returns:
        The image and the mask, as contiguous arrays.
    """
    image, mask = (np.ascontiguousarray(np.flip(array, flip_axes)) for array in photo)
    if not has_paper_size:
        return image, mask
    size = (PAPER_IMAGE_SIDE, PAPER_IMAGE_SIDE)
    return cv2.resize(image, size), cv2.resize(mask, size)


def get_feature_budget(device: torch.device) -> int:
    """Query the memory that cached features may occupy.

    Args:
        device: The training device.

    Returns:
        A GPU's free bytes less `RESERVED_BYTES`, and 0 for any other device.
    """
    if device.type != "cuda":
        return 0
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes - RESERVED_BYTES


class PairCache:
    """The sources of all pairs. Sources 2i and 2i + 1 form pair i.

    Attributes:
        has_features: Whether the cache holds each source's features instead of its pixels.
    """

    def __init__(
        self, photos: Sequence[Photo], network: DTMNet, cpu_network: DTMNet, batch_size: int
    ) -> None:
        """Render the pairs.

        Args:
            photos: 8-bit grayscale images and their object masks.
            network: The network that is trained. The cache is allocated on its device.
            cpu_network: A network on the CPU, whose settings select the preprocessing.
            batch_size: The number of pairs in a batch.
        """
        self._network = network
        self._photo_count = len(photos)
        self._batch_size = batch_size
        kernels = network.kernels
        source_count = 2 * len(FLIP_AXES) * len(photos)
        mask_shape = (source_count, PAPER_IMAGE_SIDE, PAPER_IMAGE_SIDE)
        feature_shape = (*mask_shape, len(kernels))
        feature_bytes = torch.Size(feature_shape).numel() * kernels.element_size()
        fits_in_memory = feature_bytes <= get_feature_budget(kernels.device)
        self.has_features = fits_in_memory and not kernels.requires_grad
        padded_side = PAPER_IMAGE_SIDE + WINDOW_SIZE - 1
        pixel_shape = (source_count, padded_side, padded_side)
        self._sources = kernels.new_empty(feature_shape if self.has_features else pixel_shape)
        self._sharp_masks = kernels.new_empty(mask_shape, dtype=torch.bool)

        for pair_index, (photo, flip_axes) in enumerate(itertools.product(photos, FLIP_AXES)):
            sources, sharp_masks = _render_pair(photo, flip_axes, cpu_network)
            sources = sources.to(kernels.device)
            rows = slice(2 * pair_index, 2 * pair_index + 2)
            self._sources[rows] = self._compute_features(sources) if self.has_features else sources
            self._sharp_masks[rows] = sharp_masks.to(kernels.device)

    def sample_batch(self, rng: Generator, step: int) -> list[NDArray]:
        """Choose the pairs that `DTMNetRecipe.render_pair` would render from the same generator.

        Args:
            rng: The source of randomness.
            step: Ignored; it is part of the signature of a `BatchSampler`.

        Returns:
            One array: the indices of sources A and B, (pairs, 2).
        """
        source_indices = []
        for photo_index in rng.integers(self._photo_count, size=self._batch_size).tolist():
            flip_index = FLIP_AXES.index(sample_flip_axes(rng))
            first_index = 2 * (len(FLIP_AXES) * photo_index + flip_index)
            is_swapped = sample_bernoulli(rng, SWAP_PROBABILITY)
            source_indices.append([first_index + is_swapped, first_index + 1 - is_swapped])
        return [np.array(source_indices)]

    def compute_loss(self, source_indices: Tensor) -> Tensor:
        """Compute the cross-entropy of Eq. 12 on whole pairs.

        Args:
            source_indices: The array of `sample_batch`, on the network's device.

        Returns:
            The scalar mean over all pixels, which equals `compute_pair_loss` up to rounding.
        """
        sources = self._sources[source_indices]
        features = sources if self.has_features else self._compute_features(sources)
        pixel_features = features.movedim(1, -2).reshape(-1, 2 * features.shape[-1])
        logits = compute_head_logits(self._network, pixel_features)
        is_b_sharp = self._sharp_masks[source_indices[:, 1]]
        return F.binary_cross_entropy_with_logits(logits, is_b_sharp.flatten().float())

    def _compute_features(self, sources: Tensor) -> Tensor:
        """Apply DTMConv to (..., H + 8, W + 8) as a matrix product, which gives (..., H, W, K)."""
        windows = sources.unfold(-2, WINDOW_SIZE, 1).unfold(-2, WINDOW_SIZE, 1)
        return F.linear(windows.flatten(-2), self._network.kernels.flatten(1))


def _render_pair(
    photo: Photo, flip_axes: tuple[int, ...], network: DTMNet
) -> tuple[Tensor, Tensor]:
    """Return both preprocessed sources and their sharp masks. The first has the object sharp."""
    image, mask = flip_photo(photo, flip_axes, has_paper_size=True)
    object_mask = mask > MASK_THRESHOLD
    sources, is_a_sharp = synthesize_masked_pair(np.random.default_rng(0), (image, mask), "paper")
    if not np.array_equal(is_a_sharp, object_mask):
        sources = sources[::-1]
    sharp_masks = torch.from_numpy(np.stack([object_mask, ~object_mask]))
    return build_network_input(list(sources), network)[0], sharp_masks
