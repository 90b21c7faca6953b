"""The recipes of the five learned fusion baselines, which all train on the same photographs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import nn
from torch.optim import SGD, Adam, Optimizer

from mfif_experiments.render.photos import Photo
from mfif_experiments.render.synthesis import TrainingScene, render_training_scene
from mfif_experiments.training import precision
from mfif_experiments.training.recipe import Recipe, TrainingSetup
from mfif_experiments.training.recipes import baseline_examples
from mfif_experiments.training.recipes.baseline_examples import PairExample
from mfif_experiments.training.recipes.baseline_losses import LOSS_FUNCTIONS

#: Draws one training pair with the given random generator.
PairSampler = Callable[[Generator], PairExample]
#: The largest side of a small crop, in pixels. Small crops are rendered mostly with the GIL held,
#: and a GPU step on them is too short to gain from mixed precision. A heuristic choice.
MAX_SMALL_CROP_SIDE = 64


@dataclass(frozen=True)
class BaselineRecipe(Recipe):
    """The training of a fusion baseline: by default with Adam and the schedule of `Recipe`.

    Attributes:
        size: The keyword arguments of the network, which set its width; None for the published.
        side: The height and width of a crop, in pixels.
        batch: The number of crops in a step.
        momentum: If set, the optimizer is SGD with this momentum.
        decay: The weight decay.
        drops: If set, the schedule is piecewise constant, and changes at these fractions of the
            steps.
        drop: The factor on the learning rate at each of `drops`.
        parts: The number of micro-batches in a step.
        layered: If not 0, the pairs are cropped from this many rendered scenes, which have wires
            and blur that spreads across occlusion edges.
    """

    size: dict[str, Any] | None = None
    side: int = 64
    batch: int = 8
    momentum: float | None = None
    decay: float = 0.0
    drops: tuple[float, ...] | None = None
    drop: float = 0.1
    parts: int = 1
    layered: int = 0

    def get_network_settings(self) -> dict[str, Any]:
        """Describe the network's architecture.

        Returns:
            `size`, or an empty dict for the published size.
        """
        return self.size or {}

    def prepare_training(self, photos: Sequence[Photo], device: torch.device) -> TrainingSetup:
        """Build the network, the batch sampler, the method's loss and the optimizer.

        Args:
            photos: The 8-bit RGB images and object masks from which the pairs are rendered.
            device: The device to train on.

        Returns:
            The state before the first step. `baseline_losses` describes its batches.
        """
        network = self.build_network().to(device)
        has_small_crops = self.side <= MAX_SMALL_CROP_SIDE
        if not self.size and not has_small_crops and precision.supports_mixed_precision(device):
            precision.enable_mixed_precision(network)
        sample_pair = self._build_pair_sampler(photos)

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            examples = [sample_pair(rng) for _ in range(self.batch)]
            pairs, masks, sharp_images = zip(*examples, strict=True)
            sources = [np.dstack(pair) for pair in pairs]
            return [
                _stack_images(sources, 255),
                _stack_images(masks, 1),
                _stack_images(sharp_images, 255),
            ]

        return TrainingSetup(
            network,
            sample_batch,
            partial(LOSS_FUNCTIONS[self.method], network),
            [self._build_optimizer(network)],
            self.compute_learning_rate,
            micro_batch_count=self.parts,
            renders_in_processes=has_small_crops and not self.layered,
        )

    def compute_learning_rate(self, step: int) -> float:
        """Evaluate the piecewise constant schedule if `drops` is set, and else the default one.

        Args:
            step: The step index, from 0 to `steps` - 1.

        Returns:
            The learning rate.
        """
        if self.drops is None:
            return super().compute_learning_rate(step)
        drop_count = sum(step >= fraction * self.steps for fraction in self.drops)
        return self.rate * self.drop**drop_count

    def _build_optimizer(self, network: nn.Module) -> Optimizer:
        """Return SGD if `momentum` is set, and otherwise Adam."""
        if self.momentum is None:
            return Adam(network.parameters(), self.rate, weight_decay=self.decay)
        return SGD(network.parameters(), self.rate, self.momentum, weight_decay=self.decay)

    def _build_pair_sampler(self, photos: Sequence[Photo]) -> PairSampler:
        """Return the sampler of the kind of pairs that this method trains on."""
        if self.layered:
            return self._build_scene_pair_sampler(photos)
        if self.method == "mmfnet":
            return partial(baseline_examples.sample_matted_pair, photos=photos, side=self.side)
        blur = "clean" if self.method == "pcnn" else "varied"
        return partial(
            baseline_examples.sample_masked_pair, photos=photos, side=self.side, blur=blur
        )

    def _build_scene_pair_sampler(self, photos: Sequence[Photo]) -> PairSampler:
        """Return a sampler of crops from `layered` scenes, each rendered when first used."""
        scene_side = self.side + baseline_examples.SCENE_MARGIN_PIXELS

        @cache
        def get_scene(scene_index: int) -> TrainingScene:
            rng = np.random.default_rng([self.seed, scene_index, 1])
            return render_training_scene(rng, photos, scene_side)

        def sample_pair(rng: Generator) -> PairExample:
            scene = get_scene(int(rng.integers(self.layered)))
            return baseline_examples.sample_scene_pair(rng, scene, self.side)

        return sample_pair


def _stack_images(images: Sequence[NDArray], max_value: float) -> NDArray:
    """Return float32 (batch, channels, height, width), divided by `max_value`."""
    stacked = np.stack([np.atleast_3d(image) for image in images]).astype(np.float32)
    return (stacked / max_value).transpose(0, 3, 1, 2)


#: The narrow networks and short schedules of the shipped results, sized for two CPU cores.
NARROW_RECIPES = {
    "cnn": BaselineRecipe("cnn", 2500, 2e-3, size={"width": 8}),
    "pcnn": BaselineRecipe("pcnn", 2500, 2e-3, size={"width": 16}),
    "drpl": BaselineRecipe("drpl", 3500, 3e-3, size={"width": 16}, side=52, batch=3),
    "mmfnet": BaselineRecipe(
        "mmfnet", 4000, 1e-3, size={"width": 16, "second_width": 8}, side=48, batch=6
    ),
    # Trained on masked pairs, it labels wires so thinly that its CRF erases them.
    "geunet": BaselineRecipe(
        "geunet", 2500, 4e-3, size={"widths": (8, 16, 24, 32, 40)}, side=96, batch=6, layered=900
    ),
}

#: The published sizes and schedules, from the authors' code or else as recalled from the papers.
#: The step counts of CNN and p-CNN, and the epoch sizes of MMF-Net and GEU-Net, are estimates.
#: `parts` keeps each training within 16 GB of GPU memory.
PUBLISHED_RECIPES = {
    "cnn": BaselineRecipe("cnn", 300_000, 1e-4, momentum=0.9, decay=5e-4, drops=()),
    "pcnn": BaselineRecipe("pcnn", 100_000, 1e-3, batch=16),
    "drpl": BaselineRecipe(
        "drpl", 20_000, 0.05, side=128, batch=25, drops=(0.6,), drop=0.5, parts=2
    ),
    "mmfnet": BaselineRecipe(
        "mmfnet", 45_000, 1e-4, side=256, decay=4e-4, drops=(0.4, 0.6, 0.8), drop=0.2, parts=2
    ),
    "geunet": BaselineRecipe(
        "geunet", 12_000, 5e-4, side=256, batch=16, momentum=0.99, decay=1e-5, drops=()
    ),
}
