"""The recipes of DTMNet. Equation and section numbers refer to its paper.

The network's head classifies each pixel from its 9x9 window alone, so a batch can consist of
sampled windows instead of whole images.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mfif_core.fusion.dtmnet import build_network_input
from mfif_core.networks.dtmnet import WINDOW_SIZE, DTMNet
from mfif_experiments.render.photos import Photo, convert_photos_to_grayscale
from mfif_experiments.render.synthesis import synthesize_masked_pair
from mfif_experiments.training.recipe import BatchSampler, Recipe, TrainingSetup, collate_examples
from mfif_experiments.training.recipes import pair_cache, pixel_sampling
from mfif_stack.errors import InputError

#: The number of windows that are sampled uniformly from each pair. A heuristic choice.
WINDOWS_PER_PAIR = 500
#: The largest number of pairs from which the features' scales are estimated. A heuristic choice.
MAX_STANDARDIZATION_PAIR_COUNT = 100


@dataclass(frozen=True)
class DTMNetRecipe(Recipe):
    """The training of DTMNet. The defaults are our fast recipe; see also `build_paper_recipe`.

    Attributes:
        order: The order of the moments; see `DTMNet`.
        basis: The family of kernels; see `DTMNet`.
        normalised: Whether the input is normalized by Eq. 9.
        blur: "paper" for Eq. 13 alone, or "varied" for random radii, noise and JPEG compression.
        pairs: The number of pairs that are rendered in advance. With 0, every step samples new
            pairs and trains on all their pixels.
        batch: The number of windows in a step; or of pairs, if `pairs` is 0 or `per_pair` is set.
        standardise: Scale the features to equal magnitudes during training. Otherwise the high
            orders are so small that they are learned very slowly.
        drop_at: If set, the learning rate is constant, and is divided by 10 after this fraction
            of the steps.
        per_pair: If not 0, this many weighted pixels represent each pair; see `pixel_sampling`.
    """

    method: str = "dtmnet"
    steps: int = 9000
    rate: float = 3e-3
    order: int = 5
    basis: str = "tchebichef"
    normalised: bool = True
    blur: str = "varied"
    pairs: int = 1350
    batch: int = 1024
    standardise: bool = True
    drop_at: float | None = None
    per_pair: int = 0

    def __post_init__(self) -> None:
        """Raise `InputError` if `blur` is unknown, or `per_pair` conflicts with `standardise`."""
        if self.blur not in ("paper", "varied"):
            raise InputError(f"blur must be 'paper' or 'varied', not {self.blur!r}")
        if self.per_pair and self.standardise:
            raise InputError(f"per_pair={self.per_pair} requires standardise=False")

    def get_network_settings(self) -> dict[str, Any]:
        """Describe the network's architecture.

        Returns:
            The keyword arguments of `DTMNet`.
        """
        return {"order": self.order, "basis": self.basis, "normalised": self.normalised}

    def prepare_training(self, photos: Sequence[Photo], device: torch.device) -> TrainingSetup:
        """Render the `pairs` pairs, and build the network, the loss and the optimizer.

        Args:
            photos: The 8-bit RGB images and object masks from which the pairs are rendered.
            device: The device to train on.

        Returns:
            The state before the first step. Its hooks convert between stored weights and weights
            for standardized features.
        """
        photos = convert_photos_to_grayscale(photos)
        cpu_network = self.build_network()  # an untrained copy, which preprocesses the pairs
        network = self.build_network().to(device)
        offset, scales = self._estimate_standardization(photos, cpu_network)
        scales = scales.to(device)
        compute_loss: Callable[..., Tensor]
        if self.per_pair:
            sample_batch = self._build_weighted_pixel_sampler(photos, cpu_network)
            compute_loss = partial(pixel_sampling.compute_sampled_loss, network)
        elif self.pairs:
            sample_batch = self._build_window_sampler(photos, cpu_network, offset)
            compute_loss = partial(_compute_window_loss, network, scales)
        elif self.blur == "paper" and not self.standardise:
            cache = pair_cache.PairCache(photos, network, cpu_network, self.batch)
            sample_batch = cache.sample_batch
            compute_loss = cache.compute_loss
        else:
            sample_batch = self._build_pair_sampler(photos, cpu_network, offset)
            compute_loss = partial(compute_pair_loss, network, scales)
        return TrainingSetup(
            network,
            sample_batch,
            compute_loss,
            [torch.optim.Adam(network.parameters(), self.rate)],
            self.compute_learning_rate,
            after_load=partial(_unfold_standardization, network, offset, scales),
            before_save=partial(_fold_standardization, network, offset, scales),
        )

    def compute_learning_rate(self, step: int) -> float:
        """Evaluate Section 4.1's schedule if `drop_at` is set, and otherwise the default one.

        Args:
            step: The step index, from 0 to `steps` - 1.

        Returns:
            The learning rate.
        """
        if self.drop_at is None:
            return super().compute_learning_rate(step)
        factor = 0.1 if step >= self.drop_at * self.steps else 1
        return self.rate * factor

    def render_pair(self, rng: Generator, photo: Photo, network: DTMNet) -> tuple[Tensor, Tensor]:
        """Flip a photograph at random, and synthesize a pair from it (Eq. 13).

        Args:
            rng: The source of randomness.
            photo: An 8-bit grayscale image and its object mask.
            network: A network on the CPU, whose settings select the preprocessing.

        Returns:
            The network's input, (2, height + 8, width + 8); and int64 labels, (height, width),
            which are 1 where source B is sharp.
        """
        flip_axes = pair_cache.sample_flip_axes(rng)
        photo = pair_cache.flip_photo(photo, flip_axes, has_paper_size=self.blur == "paper")
        sources, is_a_sharp = synthesize_masked_pair(rng, photo, self.blur)
        network_input = build_network_input(list(sources), network)[0]
        return network_input, torch.from_numpy(~is_a_sharp).long()

    def _build_pair_sampler(
        self, photos: Sequence[Photo], network: DTMNet, offset: float
    ) -> BatchSampler:
        """Return a sampler of newly rendered whole pairs."""

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            photo_indices = rng.integers(len(photos), size=self.batch).tolist()
            pairs = [self.render_pair(rng, photos[index], network) for index in photo_indices]
            sources, labels = collate_examples(pairs)
            return [sources - offset, labels]

        return sample_batch

    def _build_window_sampler(
        self, photos: Sequence[Photo], network: DTMNet, offset: float
    ) -> BatchSampler:
        """Return a sampler of single windows, from a pool that is rendered now."""
        pool = self._sample_windows(photos, network, self.pairs)
        windows, labels = (tensor.numpy() for tensor in pool)

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            window_indices = rng.integers(len(labels), size=self.batch)
            return [windows[window_indices] - offset, labels[window_indices]]

        return sample_batch

    def _build_weighted_pixel_sampler(
        self, photos: Sequence[Photo], network: DTMNet
    ) -> BatchSampler:
        """Return a sampler of pairs of `per_pair` pixels each, from a pool that is rendered now."""
        pool_rng = np.random.default_rng([self.seed, 0, 1])
        samples = []
        for pair_index in range(self.pairs):
            pair = self.render_pair(pool_rng, photos[pair_index % len(photos)], network)
            samples.append(pixel_sampling.sample_pixels(pool_rng, network, *pair, self.per_pair))
        pool = collate_examples(samples)

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            pair_indices = rng.integers(self.pairs, size=self.batch)
            return [array[pair_indices] for array in pool]

        return sample_batch

    def _sample_windows(
        self, photos: Sequence[Photo], network: DTMNet, pair_count: int
    ) -> tuple[Tensor, Tensor]:
        """Return uniformly sampled windows of `pair_count` pairs, (windows, 2, 81), and labels."""
        rng = np.random.default_rng([self.seed, 0, 1])
        windows = torch.empty(pair_count, WINDOWS_PER_PAIR, 2, WINDOW_SIZE**2)
        labels = []
        for pair_index in range(pair_count):
            sources, label_map = self.render_pair(rng, photos[pair_index % len(photos)], network)
            y, x = rng.integers(tuple(label_map.shape), size=(WINDOWS_PER_PAIR, 2)).T
            windows[pair_index] = pixel_sampling.extract_windows(sources, y, x)
            labels.append(label_map[torch.from_numpy(y), torch.from_numpy(x)])
        return windows.flatten(0, 1), torch.cat(labels)

    def _estimate_standardization(
        self, photos: Sequence[Photo], network: DTMNet
    ) -> tuple[float, Tensor]:
        """Return the offset to subtract from every pixel, and the divisor of each feature."""
        kernels = network.kernels.detach().flatten(1)
        if not self.standardise:
            return 0.0, torch.ones(2 * len(kernels))
        available_count = self.pairs or MAX_STANDARDIZATION_PAIR_COUNT
        pair_count = min(available_count, MAX_STANDARDIZATION_PAIR_COUNT)
        windows, _ = self._sample_windows(photos, network, pair_count)
        offset = float(windows.mean())
        responses = (windows - offset) @ kernels.T
        mean_magnitudes = responses.abs().mean((0, 1))
        return offset, mean_magnitudes.repeat(2) + 1e-9


def build_paper_recipe(*, whole_images: bool) -> DTMNetRecipe:
    """Build Section 4.1's recipe: Eq. 13, and Adam at 1e-4 that drops after 20 of 60 epochs.

    An epoch has 298 steps, as in the paper: 90 % of 10,569 pairs in batches of 32.

    Args:
        whole_images: Train on all pixels, as the paper does. Otherwise 320 weighted pixels
            represent each pair, which is about 1/200 of the computation.

    Returns:
        The recipe, with seed 0.
    """
    recipe = DTMNetRecipe(
        steps=60 * 298, rate=1e-4, blur="paper", batch=32, standardise=False, drop_at=1 / 3
    )
    return replace(recipe, pairs=0) if whole_images else replace(recipe, per_pair=320)


def compute_pair_loss(network: DTMNet, scales: Tensor, sources: Tensor, labels: Tensor) -> Tensor:
    """Compute the cross-entropy of Eq. 12 on whole pairs.

    Args:
        network: The network that is trained.
        scales: The divisor of each feature, (2 * kernels,).
        sources: The network's input, (pairs, 2, height + 8, width + 8).
        labels: 1 where source B is sharp and 0 elsewhere, as int64 (pairs, height, width).

    Returns:
        The scalar mean over all pixels.
    """
    features = network.extract_features(sources) / scales[:, None, None]
    return F.cross_entropy(network.head(features), labels)


def _compute_window_loss(
    network: DTMNet, scales: Tensor, windows: Tensor, labels: Tensor
) -> Tensor:
    """Compute Eq. 12 on (windows, 2, 81), which the head receives as an image one pixel wide."""
    responses = windows @ network.kernels.flatten(1).T
    features = responses.view(1, len(windows), 1, -1).permute(0, 3, 1, 2)
    logits = network.head(features / scales[:, None, None])
    return F.cross_entropy(logits, labels[None, :, None])


@torch.no_grad()
def _fold_standardization(network: Any, offset: float, scales: Tensor) -> None:
    """Fold the standardization into the first 1x1 layer, which leaves the paper's architecture."""
    first_layer = network.head[0]
    first_layer.weight /= scales[:, None, None]
    first_layer.bias -= _compute_offset_response(network, offset)


@torch.no_grad()
def _unfold_standardization(network: Any, offset: float, scales: Tensor) -> None:
    """Invert `_fold_standardization`, so that stored weights can be trained further."""
    first_layer = network.head[0]
    first_layer.bias += _compute_offset_response(network, offset)
    first_layer.weight *= scales[:, None, None]


def _compute_offset_response(network: Any, offset: float) -> Tensor:
    """Return the first 1x1 layer's output, without its bias, for sources of the value `offset`."""
    features = offset * network.kernels.sum((1, 2, 3)).repeat(2)
    return network.head[0].weight.flatten(1) @ features
