"""The recipes of the depth networks, which all train on the same stacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim import SGD, Adam, Optimizer

from mfif_core.networks import dfv
from mfif_experiments.data import depth_sets
from mfif_experiments.render import depth_synthesis
from mfif_experiments.render.depth_synthesis import DepthScene
from mfif_experiments.render.photos import Photo
from mfif_experiments.training import depth_augmentation, depth_examples, muon, precision
from mfif_experiments.training.depth_examples import DepthBatch
from mfif_experiments.training.recipe import (
    BatchSampler,
    Recipe,
    TrainingSetup,
    collate_examples,
    declare_added_field,
)
from mfif_experiments.training.recipes import depth_losses
from mfif_stack.errors import InputError

#: The frame counts of the rendered scenes. An example is a subset of the smallest that suffices.
SCENE_FRAME_COUNTS = (5, 10, 32)
#: The number of most recent scenes of each frame count from which a step samples. It bounds the
#: memory of the scene cache.
SCENE_POOL_SIZE = 300
#: The first step can sample from the scenes that this many steps would add to the pool.
INITIAL_POOL_STEP_COUNT = 40
#: The side of a rendered scene minus the largest side of a crop, in pixels.
SCENE_MARGIN_PIXELS = 16
#: A crop size is eligible if one example has at most this multiple of `DepthRecipe.pixels`.
MAX_PIXEL_BUDGET_RATIO = 1.2
#: The side of the top left crop on which the DFV authors validate, in pixels.
VALIDATION_SIDE = 256
#: The Hugging Face repository of the ResNet-18 weights that were pretrained on ImageNet.
IMAGENET_REPOSITORY = "timm/resnet18.a1_in1k"

DepthLoss = Callable[[Any, DepthBatch], Tensor]
#: The loss of each method, unless `DepthRecipe.is_poster_design`.
_LOSS_FUNCTIONS: dict[str, DepthLoss] = {
    "dfv": depth_losses.compute_bandnet_loss,
    "fv": depth_losses.compute_bandnet_loss,
    "ddff": depth_losses.compute_ddff_loss,
    "defocusnet": depth_losses.compute_defocusnet_loss,
}


@dataclass(frozen=True)
class DepthRecipe(Recipe):
    """The size of a depth network, and the distribution of its training stacks.

    The probabilities `specimens`, `ordinary` and `patterned` are halved for five-frame scenes.

    Attributes:
        widths: The channel counts of a narrow DDFF or DefocusNet. For "dfv" and "fv" they select
            the BandNet architecture.
        counts: The frame counts, one of which each step chooses uniformly.
        sides: The crop sides in pixels, one of which each step chooses uniformly.
        pixels: The approximate number of pixels in a batch, over all its frames.
        fresh: The mean number of new scenes that are rendered in a step.
        real: The names of the DFV paper's datasets to train on, instead of rendered scenes.
        divisor: Divides the channel counts of the poster's architecture.
        parts: The number of micro-batches in a step.
        specimens: The probability that a scene comes from `render.specimens`. A quarter of it is
            the probability that an example has a missing border.
        refined: Whether BandNet ends with its `Refinement` module.
        softened: The probability that an example is magnified and, independently, that it is
            resampled. It is tripled for fluorescent scenes.
        ordinary: The probability that a scene comes from `render.ordinary`.
        uneven_noise: The probability that an example's noise level differs between frames.
        near_exponent: See `depth_examples.sample_rendered_example`.
        patterned: The probability that a scene has textureless surfaces or fine periodic patterns.
    """

    steps: int = 1000
    rate: float = 3e-3
    widths: tuple[int, ...] = ()
    counts: tuple[int, ...] = (5,)
    sides: tuple[int, ...] = (96, 96, 96, 128, 128, 160)
    pixels: int = 250_000
    fresh: float = 0.5
    real: tuple[str, ...] = ()
    divisor: int = 1
    parts: int = 1
    specimens: float = declare_added_field(0.0)
    refined: bool = declare_added_field(False)
    softened: float = declare_added_field(0.0)
    ordinary: float = declare_added_field(0.0)
    uneven_noise: float = declare_added_field(0.0)
    near_exponent: float = declare_added_field(0.0)
    patterned: float = declare_added_field(0.0)

    def __post_init__(self) -> None:
        """Raise `InputError` unless a batch can be sampled for each of `counts`."""
        if not self.counts or not self.sides:
            raise InputError(f"counts={self.counts} and sides={self.sides} must not be empty")
        frame_count = max(self.counts)
        if frame_count > SCENE_FRAME_COUNTS[-1]:
            raise InputError(
                f"counts contains {frame_count}; expected at most {SCENE_FRAME_COUNTS[-1]} frames"
            )
        if not self._list_eligible_sides(frame_count):
            side = min(self.sides)
            raise InputError(
                f"pixels={self.pixels} is too small for {frame_count} frames of {side}x{side}: "
                f"raise it to {frame_count * side**2}, or reduce counts or sides"
            )

    @property
    def dataset_names(self) -> tuple[str, ...]:
        """The names of the datasets that the training reads."""
        return self.real or ("train", "rgbd")

    @property
    def is_poster_design(self) -> bool:
        """Whether the network is FV or DFV as the poster describes it, at any `divisor`."""
        return self.method in ("dfv", "fv") and not self.widths

    @property
    def is_published_size(self) -> bool:
        """Whether the network has its published channel counts."""
        return not self.widths and self.divisor == 1

    def get_network_settings(self) -> dict[str, Any]:
        """Describe the network's architecture.

        Returns:
            The keyword arguments of the network class. `divisor` and `refined` are omitted at
            their default values.
        """
        settings: dict[str, Any] = {}
        if self.method in ("dfv", "fv"):
            settings["widths"] = self.widths
            if self.divisor > 1:
                settings["divisor"] = self.divisor
            if self.refined:
                settings["refined"] = self.refined
        elif self.widths:
            settings["width"] = self.widths[0]
            # A narrow DDFF cannot overfit, and its batches are too small for batch statistics.
            if self.method == "ddff":
                settings["regularised"] = False
        return settings

    def prepare_training(self, photos: Sequence[Photo], device: torch.device) -> TrainingSetup:
        """Build the network, the batch sampler, the loss and the optimizers.

        FV and DFV of the published size download ImageNet weights for their encoder. DDFF starts
        from random weights, not from VGG-16 as published.

        Args:
            photos: The images from which the scenes are rendered; unused if `real` is set.
            device: The device to train on.

        Returns:
            The state before the first step. `depth_examples` describes its batches.
        """
        network = self.build_network()
        if self.is_poster_design and self.is_published_size:
            load_imagenet(network.encoder.resnet)
        network.to(device)
        if self.is_published_size and precision.supports_mixed_precision(device):
            method_name = "compute_scores" if self.is_poster_design else "forward"
            precision.enable_mixed_precision(network, method_name)
        loss_function = _LOSS_FUNCTIONS[self.method]
        max_gradient_norm = 1.0
        compute_validation_error = None
        if self.is_poster_design:
            loss_function = depth_losses.compute_poster_design_loss
            max_gradient_norm = 0.5  # as in the DFV authors' code
            if "ddff12" in self.real:
                compute_validation_error = partial(_compute_ddff12_error, network)
        return TrainingSetup(
            network,
            self._build_dataset_sampler() if self.real else self._build_scene_sampler(photos),
            partial(_compute_batch_loss, loss_function, network),
            self._build_optimizers(network),
            self.compute_learning_rate,
            micro_batch_count=self.parts,
            max_gradient_norm=max_gradient_norm,
            compute_validation_error=compute_validation_error,
        )

    def compute_learning_rate(self, step: int) -> float:
        """Evaluate the schedule: constant at the published size, as in DFV, else the default.

        Args:
            step: The step index, from 0 to `steps` - 1.

        Returns:
            The learning rate.
        """
        return self.rate if self.is_published_size else super().compute_learning_rate(step)

    def _build_optimizers(self, network: nn.Module) -> list[Optimizer]:
        """Return Muon and Adam if `widths` is set, and otherwise the authors' optimizer."""
        if self.widths:
            return muon.build_optimizers(network, self.rate)
        if self.method == "ddff":
            return [SGD(network.parameters(), self.rate, momentum=0.9, weight_decay=5e-4)]
        return [Adam(network.parameters(), self.rate)]

    def _list_eligible_sides(self, frame_count: int) -> list[int]:
        """Return the `sides` at which one example of `frame_count` frames fits in a batch."""
        max_pixel_count = MAX_PIXEL_BUDGET_RATIO * self.pixels
        return [side for side in self.sides if side * side * frame_count <= max_pixel_count]

    def _sample_batch_shape(self, rng: Generator) -> tuple[int, int, int]:
        """Return a batch size, a frame count and a side that give about `pixels` pixels."""
        frame_count = self.counts[rng.integers(len(self.counts))]
        side = int(rng.choice(self._list_eligible_sides(frame_count)))
        batch_size = round(self.pixels / side**2 / frame_count)
        return batch_size, frame_count, side

    def _build_dataset_sampler(self) -> BatchSampler:
        """Return a sampler of batches from the training splits of the datasets in `real`."""
        stack_ids = []
        for dataset_name in self.real:
            stack_names = depth_sets.list_stack_names(dataset_name, "train")
            stack_ids += [(dataset_name, stack_name) for stack_name in stack_names]

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            batch_size, _, side = self._sample_batch_shape(rng)
            stack_indices = rng.integers(len(stack_ids), size=batch_size)
            return collate_examples(
                depth_examples.sample_dataset_example(rng, *stack_ids[index], side)
                for index in stack_indices
            )

        return sample_batch

    def _build_scene_sampler(self, photos: Sequence[Photo]) -> BatchSampler:
        """Return a sampler of batches from a sliding window of scenes, rendered on demand."""
        scene_frame_counts = [_round_up_frame_count(count) for count in self.counts]
        cache_size = 2 * SCENE_POOL_SIZE * len(set(scene_frame_counts))
        get_scene = lru_cache(cache_size)(partial(self._render_scene, photos))

        def sample_batch(rng: Generator, step: int) -> list[NDArray]:
            batch_size, frame_count, side = self._sample_batch_shape(rng)
            scene_frame_count = _round_up_frame_count(frame_count)
            # Each scene length gets new scenes in proportion to how often it is chosen.
            total_scene_count = (step + INITIAL_POOL_STEP_COUNT) * self.fresh
            multiplicity = scene_frame_counts.count(scene_frame_count)
            pool_end = int(total_scene_count * multiplicity / len(scene_frame_counts)) + 1
            pool_start = max(pool_end - SCENE_POOL_SIZE, 0)
            examples = []
            for scene_index in rng.integers(pool_start, pool_end, batch_size).tolist():
                scene = get_scene(scene_frame_count, scene_index)
                examples.append(self._sample_example(rng, scene, frame_count, side))
            return collate_examples(examples)

        return sample_batch

    def _render_scene(
        self, photos: Sequence[Photo], frame_count: int, scene_index: int
    ) -> DepthScene:
        """Render the scene that `scene_seed`, `frame_count` and `scene_index` determine."""
        rng = np.random.default_rng([self.scene_seed, frame_count, scene_index])
        has_fod500_length = frame_count == len(depth_synthesis.FOD500_FOCUS_DISTANCES)
        probability_scale = 0.5 if has_fod500_length else 1
        render = depth_synthesis.render_depth_scene
        if self.specimens and rng.random() < probability_scale * self.specimens:
            render = depth_synthesis.render_specimen_scene
        if self.ordinary and rng.random() < probability_scale * self.ordinary:
            render = depth_synthesis.render_ordinary_scene
        if self.patterned and rng.random() < probability_scale * self.patterned:
            photos = depth_synthesis.sample_patterned_photos(rng, photos)
        return render(rng, photos, max(self.sides) + SCENE_MARGIN_PIXELS, frame_count)

    def _sample_example(
        self, rng: Generator, scene: DepthScene, frame_count: int, side: int
    ) -> list[NDArray]:
        """Return one example of a scene, with the augmentations that the recipe enables."""
        softening_probability = self.softened * (3 if scene.is_fluorescent else 1)
        if softening_probability and rng.random() < softening_probability:
            scene = depth_augmentation.magnify_scene(rng, scene, side)
        frames, *other_fields = depth_examples.sample_rendered_example(
            rng,
            scene,
            frame_count,
            side,
            missing_border_probability=self.specimens / 4,
            near_exponent=self.near_exponent,
        )
        if self.uneven_noise and rng.random() < self.uneven_noise:
            frames = depth_augmentation.add_uneven_noise(rng, frames)
        if softening_probability and rng.random() < softening_probability:
            frames = depth_augmentation.resample_frames(rng, frames).clip(0, 255)
        return [frames, *other_fields]


def load_imagenet(resnet: nn.Module) -> None:
    """Load the weights of `IMAGENET_REPOSITORY`, which are downloaded unless they are cached.

    Args:
        resnet: A ResNet-18 without its classifier, which is modified in place.
    """
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(IMAGENET_REPOSITORY, "model.safetensors")
    tensors = load_file(path)
    resnet.load_state_dict({key: tensors[key] for key in tensors if not key.startswith("fc.")})


def _round_up_frame_count(frame_count: int) -> int:
    """Return the smallest of `SCENE_FRAME_COUNTS` that is at least `frame_count`."""
    return next(count for count in SCENE_FRAME_COUNTS if count >= frame_count)


def _normalize_frames(frames: Tensor) -> Tensor:
    """Convert (B, N, H, W, 3) with values up to 255 to (B, 3, N, H, W) with values up to 1."""
    return frames.movedim(-1, 1) / 255


def _compute_batch_loss(loss_function: DepthLoss, network: Any, *tensors: Tensor) -> Tensor:
    """Convert collated examples to a `DepthBatch`, and return its loss."""
    frames, *other_fields = (tensor.float() for tensor in tensors)
    batch = DepthBatch(_normalize_frames(frames), *other_fields)
    return loss_function(network, batch)


@torch.no_grad()
def _compute_ddff12_error(network: dfv.FV) -> float:
    """Return the MSE by which the DFV authors select their checkpoint, on Table 2's own stacks."""
    device = next(network.parameters()).device
    errors = []
    network.eval()
    for name in depth_sets.list_stack_names("ddff12"):
        stack, _ = depth_sets.load_ddff12(name).subsample_frames(depth_examples.PAPER_FRAME_COUNT)
        example = depth_examples.build_validation_example(stack, VALIDATION_SIDE)
        tensors = [torch.tensor(array[None]).float().to(device) for array in example]
        frames, spacing_features, focus, truth = tensors
        depth = network(_normalize_frames(frames), spacing_features, focus)[0]
        residuals = (depth - truth)[truth > 0]
        errors.append(residuals.square().mean().item())
    network.train()
    return float(np.nanmean(errors))


#: The channel counts of BandNet's four levels.
BANDNET_WIDTHS = (16, 24, 32, 48)
_BASE_STAGE = DepthRecipe(
    "dfv",
    steps=14_000,
    rate=2e-3,
    widths=BANDNET_WIDTHS,
    counts=(2, 3, 4, 5, 5, 5, 5, 5, 6, 8, 10, 10, 14, 20, 32),
)
_SPECIMEN_STAGE = replace(
    _BASE_STAGE,
    start=_BASE_STAGE,
    steps=10_000,
    rate=1.8e-3,
    fresh=0.6,
    specimens=0.42,
    refined=True,
)
_SOFTENED_STAGE = replace(
    _SPECIMEN_STAGE, start=_SPECIMEN_STAGE, steps=17_000, rate=1.3e-3, softened=0.11
)
_ORDINARY_STAGE = replace(
    _SOFTENED_STAGE,
    start=_SOFTENED_STAGE,
    steps=7000,
    rate=6e-4,
    specimens=0.36,
    ordinary=0.25,
    uneven_noise=0.3,
    near_exponent=0.35,
)
_PATTERNED_STAGE = replace(
    _ORDINARY_STAGE, start=_ORDINARY_STAGE, steps=7000, rate=5e-4, near_exponent=0.65, patterned=0.2
)
#: The weights that `method="bandnet"` runs. This last stage balances the error on near surfaces
#: against the error on far ones.
BANDNET_RECIPE = replace(
    _PATTERNED_STAGE, start=_PATTERNED_STAGE, steps=1800, rate=2.5e-4, near_exponent=0.3
)
#: BandNet trained on five frames for a few minutes, with and without the differential volume.
SHORT_BANDNET_RECIPES = {
    "bandnet-short": DepthRecipe("dfv", widths=BANDNET_WIDTHS),
    "bandnet-short-no-difference": DepthRecipe("fv", widths=BANDNET_WIDTHS),
}
#: The learned methods of the poster's tables, sized to train within 20 minutes on one core.
NARROW_RECIPES = {
    "dfv": DepthRecipe("dfv", 3400, 2e-3, divisor=4),
    "fv": DepthRecipe("fv", 3400, 2e-3, divisor=4),
    "ddff": DepthRecipe("ddff", 5000, widths=(6,)),
    "defocusnet": DepthRecipe("defocusnet", widths=(4,)),
}
#: The DFV authors' schedule: 28,000 steps, each with 20 stacks of five 224x224 frames.
_PUBLISHED_DFV = DepthRecipe("dfv", 28_000, 1e-4, sides=(224,), pixels=20 * 5 * 224**2, fresh=2)
#: The published sizes, all with DFV's schedule. `parts` keeps each within 16 GB of GPU memory.
PUBLISHED_RECIPES = {
    "dfv": _PUBLISHED_DFV,
    "fv": replace(_PUBLISHED_DFV, method="fv"),
    "ddff": replace(_PUBLISHED_DFV, method="ddff", rate=1e-3, parts=4),
    "defocusnet": replace(_PUBLISHED_DFV, method="defocusnet", parts=2),
}
