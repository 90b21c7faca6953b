"""The recipe of DTMStack's score and merge steps, which select a frame for each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.networks.dtmstack import DTMStack
from mfif_experiments.render.photos import Photo
from mfif_experiments.render.synthesis import (
    THIN_STRUCTURE_WEIGHT,
    TrainingScene,
    render_training_scene,
)
from mfif_experiments.training import muon
from mfif_experiments.training.recipe import (
    BatchSampler,
    Recipe,
    TrainingSetup,
    collate_examples,
    declare_added_field,
)
from mfif_experiments.training.recipes.dtmstack_examples import (
    SCENE_MARGIN_PIXELS,
    sample_merge_example,
)
from mfif_stack import pixels

#: The frame counts, one of which each step chooses uniformly.
FRAME_COUNTS = (2, 3, 4, 5)
#: Added to a crop's lowest attainable mean squared error before errors are divided by it, in
#: squared 8-bit levels. A heuristic choice.
ERROR_FLOOR = 6
#: The relative error above which the cost grows logarithmically. A heuristic choice.
ERROR_KNEE = 60


@dataclass(frozen=True)
class DTMStackRecipe(Recipe):
    """The training of the frame selection. The weights are relative to the added squared error.

    Attributes:
        scenes: The number of scenes to render.
        size: The height and width of a crop, in pixels.
        batch: The largest number of frames in a step, over all its examples.
        label: The weight of selecting the frame with the smallest blur radius.
        seam: The weight of the length of the seams.
        doubt: The factor on `label` and `seam` for frames with simulated sharpening, noise and
            JPEG compression, which make the finest detail unreliable.
        alone: The weight of the cost of selecting by the scores alone, without the merge step.
        thin: The extra weight of errors inside thin structures, where a gap is more visible than
            its pixel count suggests.
        repainting: Whether the network has a repainting module, which this stage does not train.
        detailed: The variant of that module; see `Repaint`.
    """

    method: str = "dtmstack"
    steps: int = 10_000
    rate: float = 6e-3
    scenes: int = 3000
    size: int = 160
    batch: int = 16
    label: float = 0.12
    seam: float = 0.16
    doubt: float = 4.0
    alone: float = 0.4
    thin: float = declare_added_field(THIN_STRUCTURE_WEIGHT)
    repainting: bool = declare_added_field(False)
    detailed: bool = declare_added_field(False)

    def get_network_settings(self) -> dict[str, Any]:
        """Describe the network's architecture.

        Returns:
            The keyword arguments of `DTMStack` that are True.
        """
        return {name: True for name in ("repainting", "detailed") if getattr(self, name)}

    def prepare_training(self, photos: Sequence[Photo], device: torch.device) -> TrainingSetup:
        """Build the network, the batch sampler, and the optimizers of the score and merge steps.

        Args:
            photos: The 8-bit RGB images and object masks from which the scenes are rendered.
            device: The device to train on.

        Returns:
            The state before the first step. `compute_loss` describes its batches.
        """
        network = self.build_network().to(device)
        trained_modules = nn.ModuleList([network.score, network.merge])
        return TrainingSetup(
            network,
            self._build_batch_sampler(photos),
            partial(self.compute_loss, network),
            muon.build_optimizers(trained_modules, self.rate),
            self.compute_learning_rate,
        )

    def compute_loss(
        self, network: DTMStack, frames: Tensor, errors: Tensor, radii: Tensor, camera: Tensor
    ) -> Tensor:
        """Merge the frames in order, and weight each pixel by the cost of a wrong selection there.

        Args:
            network: The network that is trained.
            frames: RGB in 8-bit levels, (stacks, frames, size + 4, size + 4, 3).
            errors: The squared error of each frame, (stacks, frames, size, size).
            radii: The blur radius of each frame in pixels, in the shape of `errors`.
            camera: Each stack's largest shift in pixels and its `doubt` factor, (stacks, 2).

        Returns:
            The scalar loss.
        """
        frame_count = frames.shape[1]
        rgb = frames.flatten(0, 1)
        gray = rgb @ torch.from_numpy(pixels.LUMA_WEIGHTS).to(rgb)
        half_size_rgb = F.avg_pool2d(rgb.permute(0, 3, 1, 2), 2)
        outputs = network.score(gray[:, None], half_size_rgb)
        scores, contexts = (output.unflatten(0, frames.shape[:2]) for output in outputs)
        max_shift, doubt = camera.T[..., None, None, None]
        blur_weight = doubt * self.label
        log_radii = torch.log(F.avg_pool2d(radii, 2) ** 2 + 0.5) / 2

        # PSNR is logarithmic, so an error counts relative to the lowest error of its own stack.
        errors = F.avg_pool2d(errors, 2)
        lowest_error = errors.amin(1, keepdim=True).mean((2, 3), keepdim=True)
        errors = errors / (lowest_error + ERROR_FLOOR)
        errors = ERROR_KNEE * torch.log1p(errors / ERROR_KNEE) / (1 + max_shift**2 / 2)

        best_score = scores[:, 0]
        best_context = contexts[:, 0]
        best_error = errors[:, :1]
        best_log_radius = log_radii[:, :1]
        merge_loss = torch.zeros((), device=frames.device)
        for index in range(1, frame_count):
            valid_mask = torch.ones_like(best_score)
            logit, best_score, best_context = network.merge(
                best_score, best_context, scores[:, index], contexts[:, index], valid_mask
            )
            new_error = errors[:, index, None]
            new_log_radius = log_radii[:, index, None]
            blur_reduction = torch.tanh(best_log_radius - new_log_radius)
            benefit = best_error - new_error + blur_weight * blur_reduction
            wrong_logit = -logit * benefit.sign()
            penalty = torch.sigmoid(2 * wrong_logit) + 0.1 * F.softplus(wrong_logit)
            selection_cost = benefit.abs() * penalty

            mask = torch.sigmoid(2 * logit)
            mask_dy = mask.diff(dim=2)[..., 1:]
            mask_dx = mask.diff(dim=3)[..., 1:, :]
            seam_cost = torch.sqrt(mask_dy**2 + mask_dx**2 + 1e-6) * (doubt + max_shift)
            merge_loss = merge_loss + selection_cost.mean() + self.seam * seam_cost.mean()
            best_error = torch.where(logit > 0, new_error, best_error)
            best_log_radius = torch.where(logit > 0, new_log_radius, best_log_radius)

        costs = errors + blur_weight * log_radii
        regrets = costs - costs.amin(1, keepdim=True)
        score_loss = (scores[:, :, 0].softmax(1) * regrets).sum(1).mean()
        return merge_loss / (frame_count - 1) ** 0.5 + self.alone * score_loss

    def _build_batch_sampler(self, photos: Sequence[Photo]) -> BatchSampler:
        """Return a sampler of crops from `scenes` scenes, each rendered when first used."""

        @cache
        def get_scene(scene_index: int) -> TrainingScene:
            rng = np.random.default_rng([self.scene_seed, scene_index, 1])
            return render_training_scene(rng, photos, self.size + SCENE_MARGIN_PIXELS, self.thin)

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            frame_count = int(rng.choice(FRAME_COUNTS))
            examples = []
            for _ in range(self.batch // frame_count):
                scene = get_scene(int(rng.integers(self.scenes)))
                example = sample_merge_example(rng, scene, frame_count, self.size)
                doubt = self.doubt if example.is_processed else 1.0
                camera = np.array([example.max_shift, doubt])
                examples.append([example.frames, example.errors, example.radii, camera])
            return collate_examples(examples, np.float32)

        return sample_batch
