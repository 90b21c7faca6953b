"""The recipe of DTMStack's repainting network, which corrects the errors of frame selection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from mfif_core.fusion import dtmstack
from mfif_experiments.render.photos import Photo
from mfif_experiments.training import muon
from mfif_experiments.training.recipe import (
    Recipe,
    TrainingSetup,
    collate_examples,
    declare_added_field,
)
from mfif_experiments.training.recipes.dtmstack import DTMStackRecipe
from mfif_experiments.training.recipes.repaint_examples import (
    SCENE_SIDE,
    RepaintExample,
    render_repaint_example,
)

#: The number of most recent scenes from which a step samples, which bounds the memory of the scene
#: cache; and the largest number of scenes that the first step samples from.
SCENE_POOL_SIZE = 1000
MAX_INITIAL_SCENE_COUNT = 100
#: Hard example mining keeps the hardest of this many random crops. A heuristic choice.
CANDIDATE_CROP_COUNT = 3
#: The mean squared error above which the loss grows logarithmically: that of 4 8-bit levels. A
#: heuristic choice.
ERROR_KNEE = (4 / 255) ** 2
#: The weight of the squared amount by which the output exceeds its bounds. A heuristic choice.
OVERSHOOT_WEIGHT = 0.02


@dataclass(frozen=True)
class RepaintRecipe(Recipe):
    """The training of the repainting network. The score and merge steps of `start` are frozen.

    Attributes:
        size: The height and width of a crop, in pixels.
        batch: The number of crops in a step.
        fresh: The mean number of new scenes that are rendered in a step.
        thin: The extra weight of errors inside wires and hairs, where they are more visible than
            their pixel count suggests.
        detailed: The variant of the network; see `Repaint`.
        bounded: Gate and clamp the output as `fuse` does, and add ordinary scenes and long stacks.
    """

    method: str = "dtmstack"
    steps: int = 28_000
    rate: float = 4e-3
    size: int = 64
    batch: int = 12
    fresh: float = 0.1
    thin: float = declare_added_field(0.0)
    detailed: bool = declare_added_field(False)
    bounded: bool = declare_added_field(False)

    def get_network_settings(self) -> dict[str, Any]:
        """Describe the network's architecture.

        Returns:
            The keyword arguments of `DTMStack` that are True.
        """
        settings = {"repainting": True}
        if self.detailed:
            settings["detailed"] = True
        return settings

    def prepare_training(self, photos: Sequence[Photo], device: torch.device) -> TrainingSetup:
        """Build the network, the batch sampler, and the optimizers of the repainting module.

        Args:
            photos: The 8-bit RGB images and object masks from which the scenes are rendered.
            device: The device to train on.

        Returns:
            The state before the first step. The network itself fuses the scenes, so load its
            initial weights before sampling a batch. `compute_loss` describes the batches.
        """
        network = self.build_network().to(device)
        network.repaint.to(memory_format=torch.channels_last)
        for module in (network.score, network.merge):
            module.eval().requires_grad_(False)
        initial_scene_count = min(self.steps, MAX_INITIAL_SCENE_COUNT)

        @lru_cache(2 * SCENE_POOL_SIZE)
        def get_scene(scene_index: int) -> RepaintExample:
            rng = np.random.default_rng([self.scene_seed, scene_index])
            steps = dtmstack.Steps.from_network(network)
            return render_repaint_example(rng, photos, steps, bounded=self.bounded)

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            pool_end = int(step * self.fresh) + initial_scene_count
            pool_start = max(pool_end - SCENE_POOL_SIZE, 0)
            scene_indices = rng.integers(pool_start, pool_end, (self.batch, CANDIDATE_CROP_COUNT))
            crops = []
            for indices in scene_indices.tolist():
                candidates = [self._sample_crop(rng, get_scene(index)) for index in indices]
                crops.append(max(candidates, key=_estimate_difficulty))
            return collate_examples(crops)

        def render_initial_scenes() -> None:
            for scene_index in range(initial_scene_count):
                get_scene(scene_index)

        return TrainingSetup(
            network,
            sample_batch,
            partial(self.compute_loss, network.repaint),
            muon.build_optimizers(network.repaint, self.rate),
            self.compute_learning_rate,
            after_load=render_initial_scenes,
        )

    def compute_loss(
        self, repaint: nn.Module, images: Tensor, dominance: Tensor, maps: Tensor, gain: Tensor
    ) -> Tensor:
        """Compute the logarithm of each crop's weighted mean squared error.

        Args:
            repaint: The repainting module.
            images: (batch, 6, 3, size, size); see `RepaintExample`.
            dominance: (batch, size / 2, size / 2); see `RepaintExample`.
            maps: (batch, 2, size, size); see `RepaintExample`.
            gain: The brightness factor of each crop, (batch,).

        Returns:
            The scalar mean over the crops.
        """
        planes = images.flatten(1, 2).float() * gain[:, None, None, None]
        image, differences, lower, upper, target = planes.split([3, 6, 3, 3, 3], 1)
        thin_mask, gate = maps.float().split(1, 1)
        image = image.contiguous(memory_format=torch.channels_last)
        differences = differences.contiguous(memory_format=torch.channels_last)
        (change,) = repaint(image, differences, dominance[:, None])
        gated = change * gate
        clamped = gated.clamp(lower, upper) if self.bounded else gated
        errors = (clamped - target).square() + OVERSHOOT_WEIGHT * (gated - clamped).square()
        weighted_errors = errors * (1 + self.thin * thin_mask)
        return torch.log1p(weighted_errors.mean((1, 2, 3)) / ERROR_KNEE).mean()

    def _sample_crop(self, rng: Generator, scene: RepaintExample) -> list[NDArray]:
        """Return the arrays of a random crop, with random channel order and orientation; a gain."""
        half_size = self.size // 2
        y, x = rng.integers((SCENE_SIDE - self.size) // 2 + 1, size=2)  # at half resolution
        rows = slice(2 * y, 2 * (y + half_size))
        columns = slice(2 * x, 2 * (x + half_size))
        channel_order = rng.permutation(3)
        quarter_turn_count = int(rng.integers(4))
        column_step = rng.choice([1, -1])
        gain = np.array(rng.uniform(0.55, 1.1), np.float32)
        regions = [
            scene.images[:, channel_order, rows, columns],
            scene.dominance[y : y + half_size, x : x + half_size],
            scene.maps[:, rows, columns],
        ]
        rotated_regions = [np.rot90(region, quarter_turn_count, (-2, -1)) for region in regions]
        mirrored_regions = [region[..., ::column_step] for region in rotated_regions]
        return [*mirrored_regions, gain]


def _estimate_difficulty(crop: list[NDArray]) -> float:
    """Return the mean clipped magnitude of a crop's gated target, in one subsampled channel."""
    images, _, maps, _ = crop
    target = images[-1, 1, ::4, ::4].astype(np.float32)
    gate = maps[1, ::4, ::4]
    magnitudes = abs(target).clip(0.02, 0.1)
    return float((magnitudes * gate).mean())


_THIN_STRUCTURE_STAGE = DTMStackRecipe(
    start=RepaintRecipe(start=DTMStackRecipe()),
    steps=2500,
    rate=1.2e-3,
    scenes=1500,
    thin=6.0,
    repainting=True,
)
_DETAILED_STAGE = RepaintRecipe(
    start=_THIN_STRUCTURE_STAGE, steps=26_000, rate=2.5e-3, batch=20, thin=3.0, detailed=True
)
#: The weights that `method="dtmstack"` runs. The stages train selection, repainting, both again
#: with more weight on thin structures, and last bounded repainting.
DTMSTACK_RECIPE = replace(
    _DETAILED_STAGE, start=_DETAILED_STAGE, steps=20_000, rate=1.2e-3, thin=1.5, bounded=True
)
